// Finds all hot phrases in a text as it grows, at a cost that their number does not change: this is
// Aho and Corasick's automaton.
#pragma once

#include "byte_trie.h"

struct HotWords {
  struct State {
    uint32_t node;
    double earned;  // By the phrases that are complete.
  };

  HotWords(Texts phrases, const double* weights) : trie(phrases), nodes(trie.size()) {
    for (const char* phrase : split(phrases)) add(phrase, *weights++);
    for (uint32_t parent = 1; parent < trie.size(); parent++) {
      for (uint32_t i = trie.first_child(parent); i < trie.first_child(parent + 1); i++) {
        Node& node = nodes[i];
        node.suffix = next(nodes[parent].suffix, trie.byte_of(i));
        node.weight += nodes[node.suffix].weight;
        node.promise = std::max(node.promise, nodes[node.suffix].promise);
      }
    }
  }

  State after(State state, const char* text) const {
    for (; *text; text++) {
      if (*text == ' ' && trie.byte_of(state.node) == ' ') continue;
      state.node = next(state.node, *text);
      state.earned += nodes[state.node].weight;
    }
    return state;
  }

  double promise(State state) const { return nodes[state.node].promise; }

 private:
  struct Node {
    double weight = 0;   // Of the phrases that end here.
    double promise = 0;  // The greatest share that an unfinished one has of its weight.
    uint32_t suffix = ByteTrie::ROOT;  // The longest end of this text that starts a phrase too.
  };

  ByteTrie trie;
  std::vector<Node> nodes;

  static bool is_counted(char byte) { return byte != ' ' && starts_character(byte); }

  void add(const char* phrase, double weight) {
    double length = std::count_if(phrase, phrase + std::strlen(phrase), is_counted), done = 0;
    uint32_t node = ByteTrie::ROOT;
    for (; *phrase; phrase++) {
      nodes[node].promise = std::max(nodes[node].promise, weight * done / length);
      node = trie.child(node, *phrase);
      done += is_counted(*phrase);
    }
    nodes[node].weight = weight;
  }

  uint32_t next(uint32_t node, char byte) const {
    for (; node != ByteTrie::ROOT; node = nodes[node].suffix) {
      if (uint32_t child = trie.child(node, byte); child != ByteTrie::NOWHERE) return child;
    }
    // Each phrase starts with a space, so that is the root's only child.
    return byte == ' ' && trie.size() > 1 ? 1 : ByteTrie::ROOT;
  }
};
