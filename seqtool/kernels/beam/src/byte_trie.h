// Texts as a tree of their bytes. Nodes are numbered level by level, so that a node's children lie
// side by side, and after all shallower nodes.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "abi.h"

inline std::vector<const char*> split(Texts texts) {
  std::vector<const char*> each;
  each.reserve(std::count(texts.bytes, texts.bytes + texts.size, 0));
  for (int64_t at = 0; at < texts.size; at += std::strlen(texts.bytes + at) + 1) {
    each.push_back(texts.bytes + at);
  }
  return each;
}

inline bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

class ByteTrie {
 public:
  static constexpr uint32_t ROOT = 0, NOWHERE = UINT32_MAX;

  explicit ByteTrie(Texts texts) {
    // What is left of each text, and the node that it has reached.
    std::vector<const char*> rests = split(texts);
    std::sort(rests.begin(), rests.end(), [](auto a, auto b) { return std::strcmp(a, b) < 0; });
    std::vector<uint32_t> nodes(rests.size(), ROOT);
    bytes.reserve(node_count(rests));
    first_children.reserve(bytes.capacity() + 1);
    bytes.push_back(0);
    while (!rests.empty()) {
      size_t kept = 0;
      for (size_t i = 0; i < rests.size(); i++) {
        char byte = *rests[i];
        if (!byte) continue;
        bool is_first_child = first_children.size() <= nodes[i];
        if (is_first_child) first_children.resize(nodes[i] + 1, size());
        if (is_first_child || bytes.back() != byte) bytes.push_back(byte);
        rests[kept] = rests[i] + 1;
        nodes[kept++] = size() - 1;
      }
      rests.resize(kept);
    }
    first_children.resize(size() + 1, size());
  }

  uint32_t size() const { return bytes.size(); }
  char byte_of(uint32_t node) const { return bytes[node]; }
  uint32_t first_child(uint32_t node) const { return first_children[node]; }

  uint32_t child(uint32_t node, char byte) const {
    const char* first = bytes.data() + first_children[node];
    const void* found = std::memchr(first, byte, first_children[node + 1] - first_children[node]);
    return found ? static_cast<const char*>(found) - bytes.data() : NOWHERE;
  }

  uint32_t find(const char* text) const {
    uint32_t node = ROOT;
    while (*text && node != NOWHERE) node = child(node, *text++);
    return node;
  }

 private:
  std::vector<char> bytes;
  std::vector<uint32_t> first_children;

  static size_t node_count(const std::vector<const char*>& sorted) {
    size_t count = 1;
    const char* previous = "";
    for (const char* text : sorted) {
      size_t shared = 0;
      while (text[shared] && text[shared] == previous[shared]) shared++;
      count += std::strlen(text + shared);
      previous = text;
    }
    return count;
  }
};
