// Where the lattice at the start of each leaf is kept, so that the way back needs bounded memory.
//
// Write the leaf's number in base `fan`: its place is given by its lowest digit that is not 0, and by
// which digit that is. Later leaves overwrite the low places, and what survives is a tree of
// checkpoints from which the others can be recomputed.
#include "base.cuh"

struct Checkpoints {
  unsigned fan;

  INLINE unsigned place(unsigned leaf) const {
    unsigned level = 0;
    for (; leaf && leaf % fan == 0; leaf /= fan) level++;
    return level * fan + leaf % fan;
  }

  // The latest leaf before this one that is still kept, when the way back arrives here.
  INLINE unsigned kept_before(unsigned leaf) const {
    unsigned span = 1;
    while (leaf / span % fan == 0) span *= fan;
    return leaf - span;
  }
};
