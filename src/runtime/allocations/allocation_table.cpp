#include "runtime/allocations/allocation_table.hpp"

#include <algorithm>

#include "runtime/signature.hpp"

namespace plait {
namespace {

// Releasing a tuple recurses this deep.
constexpr size_t kMostNesting = 64;

/// "allocation 7[1][0]".
std::string NameOf(const AllocationRef& ref, size_t indices = SIZE_MAX) {
  std::string name = Format("allocation {}", ref.id.number);
  for (const size_t index : std::span(ref.path).first(std::min(indices, ref.path.size()))) {
    name += Format("[{}]", index);
  }
  return name;
}

}  // namespace

AllocationTable::Escrow::~Escrow() {
  if (!nodes_.empty()) {
    const std::scoped_lock lock(table_.mutex_);
    table_.nodes_.merge(nodes_);
  }
}

const std::shared_ptr<const AllocationTable::Node>& AllocationTable::Find(const AllocationRef& ref,
                                                                          const Nodes& nodes,
                                                                          bool* is_shared) const {
  if (ref.id.runtime != tag_ || ref.id.number == 0 || ref.id.number > last_number_) {
    Refuse("{} was not created by this runtime", NameOf(ref, 0));
  }
  const auto found = nodes.find(ref.id.number);
  if (found == nodes.end()) {
    Refuse("{} was released, or given up to a run", NameOf(ref, 0));
  }
  const std::shared_ptr<const Node>* node = &found->second;
  for (size_t depth = 0;; ++depth) {
    if (is_shared != nullptr) {
      *is_shared = *is_shared || node->use_count() > 1;
    }
    if (depth == ref.path.size()) {
      return *node;
    }
    const size_t index = ref.path[depth];
    if ((*node)->tensor != nullptr) {
      Refuse("{} is a tensor, so it has no element {}", NameOf(ref, depth), index);
    }
    if (index >= (*node)->elements.size()) {
      Refuse("{} is a tuple of {}, so it has no element {}", NameOf(ref, depth), (*node)->elements.size(),
             index);
    }
    node = &(*node)->elements[index];
  }
}

std::vector<AllocationId> AllocationTable::Insert(std::span<const std::shared_ptr<const Node>> nodes) {
  std::vector<AllocationId> ids;
  Nodes added;
  for (const std::shared_ptr<const Node>& node : nodes) {
    ids.push_back({tag_, last_number_ + ids.size() + 1});
    added.emplace(ids.back().number, node);
  }
  last_number_ += ids.size();
  nodes_.merge(added);
  return ids;
}

std::vector<AllocationId> AllocationTable::Add(std::span<const std::shared_ptr<Resident>> tensors) {
  std::vector<std::shared_ptr<const Node>> nodes;
  for (const std::shared_ptr<Resident>& tensor : tensors) {
    nodes.push_back(std::make_shared<Node>(Node{tensor}));
  }
  const std::scoped_lock lock(mutex_);
  return Insert(nodes);
}

AllocationId AllocationTable::MakeTuple(std::span<const AllocationRef> elements) {
  const std::scoped_lock lock(mutex_);
  Node tuple{.depth = 1};
  for (const AllocationRef& element : elements) {
    tuple.depth = std::max(tuple.depth, tuple.elements.emplace_back(Find(element, nodes_))->depth + 1);
  }
  if (tuple.depth > kMostNesting) {
    Refuse("tuples can be nested at most {} deep", kMostNesting);
  }
  const std::shared_ptr<const Node> node = std::make_shared<Node>(std::move(tuple));
  return Insert({&node, 1}).front();
}

AllocationId AllocationTable::Share(const AllocationRef& ref) {
  const std::scoped_lock lock(mutex_);
  return Insert({&Find(ref, nodes_), 1}).front();
}

std::vector<AllocationId> AllocationTable::Destructure(AllocationId tuple) {
  const std::scoped_lock lock(mutex_);
  const Node& node = *Find(tuple, nodes_);
  if (node.tensor != nullptr) {
    Refuse("{} is a tensor, so it cannot be destructured", NameOf(tuple));
  }
  std::vector<AllocationId> ids = Insert(node.elements);
  nodes_.erase(tuple.number);
  return ids;
}

void AllocationTable::Release(AllocationId id) {
  // Holding it here frees the memory outside the lock.
  std::shared_ptr<const Node> node;
  const std::scoped_lock lock(mutex_);
  node = Find(id, nodes_);
  nodes_.erase(id.number);
}

AllocationInfo AllocationTable::Describe(const AllocationRef& ref) const {
  std::shared_ptr<Resident> tensor;
  {
    const std::scoped_lock lock(mutex_);
    const Node& node = *Find(ref, nodes_);
    if (node.tensor == nullptr) {
      return {.is_tuple = true, .elements = node.elements.size()};
    }
    tensor = node.tensor;
  }
  return {.type = tensor->Type(),
          .shape = tensor->GetShape(),
          .backend = tensor->Home().id,
          .is_swapped = tensor->IsSwapped()};
}

std::shared_ptr<Resident> AllocationTable::FindTensor(const AllocationRef& ref) const {
  const std::scoped_lock lock(mutex_);
  const Node& node = *Find(ref, nodes_);
  if (node.tensor == nullptr) {
    Refuse("{} is a tuple of {}, where a tensor is needed", NameOf(ref), node.elements.size());
  }
  return node.tensor;
}

std::vector<AllocationTable::Found> AllocationTable::FindArguments(const AllocationRef& ref,
                                                                   bool may_be_tuple, Escrow* escrow) {
  const std::scoped_lock lock(mutex_);
  if (escrow != nullptr && ref.id.runtime == tag_) {
    escrow->nodes_.insert(nodes_.extract(ref.id.number));
  }
  bool is_shared = escrow == nullptr;
  const std::shared_ptr<const Node>& node =
      Find(ref, escrow != nullptr ? escrow->nodes_ : nodes_, &is_shared);
  const bool is_spread = may_be_tuple && node->tensor == nullptr;
  std::vector<Found> found;
  for (const std::shared_ptr<const Node>& element :
       is_spread ? std::span(node->elements) : std::span(&node, 1)) {
    if (element->tensor == nullptr) {
      Refuse("{}{} is a tuple of {}, where a tensor is needed", NameOf(ref),
             is_spread ? Format("[{}]", found.size()) : "", element->elements.size());
    }
    found.push_back({element->tensor, !is_shared && element.use_count() == 1});
  }
  return found;
}

}  // namespace plait
