// A warp routes one token. Its lanes hold a list of any length in registers:
// entry i of lane l is item i * warp.size + l.

#include "moe/KernelGen/Builder/Rank.h"
#include "moe/KernelGen/Builder/Scalar.h"
#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Gpu/Routing.h"

using namespace mlir;

namespace moe::gen {
namespace {

constexpr int warpsPerBlock = 4;
constexpr double minusInfinity = -std::numeric_limits<double>::infinity();

using ItemFunction = function_ref<Val(Val item, Val entry)>;

class TokenRouter {
public:
  explicit TokenRouter(Warp warp) : warp(warp) {}

  void emit(Launch &launch, const Router &router, Val token, Val ids,
            Val weights) const {
    RouteSpec route = router.op.getSpec();
    int64_t experts = router.op.getNumExperts();
    Vals logits = loadList(
        f32(), launch.read(router.logits) + wide(token) * (experts * 4),
        experts);
    logits = plusBias(logits, launch.read(router.logitBias), experts);
    Vals scores = gate(route.gating, logits, experts);

    Vals chosen;
    if (router.givenIds) {
      Val given = launch.read(router.givenIds) + wide(token) * (route.k * 4);
      chosen = loadList(i32(), given, route.k);
    } else {
      Vals keys = plusBias(route.rankLogits ? logits : scores,
                           launch.read(router.selectionBias), experts);
      chosen = chooseIds(route, keys, experts);
    }
    storeList(chosen, ids, route.k);
    if (weights)
      storeList(weigh(route, scores, chosen, experts), weights, route.k);
  }

private:
  Vals mapItems(ArrayRef<Val> list, ItemFunction function) const {
    Vals mapped;
    for (auto [i, entry] : llvm::enumerate(list))
      mapped.push_back(function(i * warp.size + warp.lane(), entry));
    return mapped;
  }

  Vals filledList(int64_t length, Val value) const {
    return Vals(llvm::divideCeilSigned(length, warp.size), value);
  }

  Vals withItem(ArrayRef<Val> list, Val index, Val value) const {
    return mapItems(list, [&](Val item, Val entry) {
      return select(item == index, value, entry);
    });
  }

  /// Item `index`, where each lane may ask for another. Past the end it is
  /// zero.
  Val itemOf(ArrayRef<Val> list, Val index) const {
    Val found = 0;
    for (auto [i, entry] : llvm::enumerate(list))
      found = select(index / warp.size == i, shuffle(entry, index % warp.size),
                     found);
    return found;
  }

  Val bestRank(ArrayRef<Val> ranks) const {
    Val best = ranks.front();
    for (Val rank : ranks.drop_front())
      best = max(best, rank);
    return warpMax(best);
  }

  /// The lowest index of the best rank.
  Val bestItem(ArrayRef<Val> ranks) const {
    Val best = bestRank(ranks);
    return -bestRank(mapItems(ranks, [&](Val item, Val rank) {
      return select(rank == best, -item, excludedRank);
    }));
  }

  /// The indices of the `count` best ranks, best first, then -1.
  Vals bestItems(const Vals &ranks, int64_t count) const {
    Vals state = ranks;
    state.append(filledList(count, -1));
    state = forRange(0, count, 1, state, [&](Val place, const Vals &carried) {
      ArrayRef<Val> left = ArrayRef(carried).take_front(ranks.size());
      ArrayRef<Val> chosen = ArrayRef(carried).drop_front(ranks.size());
      Val best = bestItem(left);
      Vals next = withItem(left, best, excludedRank);
      next.append(withItem(chosen, place, best));
      return next;
    });
    return Vals(ArrayRef(state).drop_front(ranks.size()));
  }

  Vals keepItems(ArrayRef<Val> list, int64_t length, Val padding) const {
    return mapItems(list, [&](Val item, Val entry) {
      return select(item < length, entry, padding);
    });
  }

  Val sumOf(ArrayRef<Val> list, int64_t length) const {
    Val sum = 0;
    for (Val entry : keepItems(list, length, 0))
      sum = sum + entry;
    return warp.sum(sum);
  }

  Vals softmax(ArrayRef<Val> list, int64_t length) const {
    Vals ranks = mapItems(list, [](Val, Val entry) { return rankOf(entry); });
    Val largest = keyOf(bestRank(keepItems(ranks, length, excludedRank)));
    Vals powers =
        mapItems(list, [&](Val, Val entry) { return exp(entry - largest); });
    Val sum = sumOf(powers, length);
    return mapItems(powers, [&](Val, Val power) { return power / sum; });
  }

  Vals gate(Gating gating, const Vals &logits, int64_t experts) const {
    switch (gating) {
    case Gating::Softmax:
      return softmax(logits, experts);
    case Gating::Sigmoid:
      return mapItems(logits, [](Val, Val logit) { return sigmoid(logit); });
    case Gating::SqrtSoftplus:
      return mapItems(logits,
                      [](Val, Val logit) { return sqrt(softplus(logit)); });
    case Gating::TopKSoftmax:
      return logits;
    }
    llvm_unreachable("unknown gating");
  }

  Vals keepBestGroups(const RouteSpec &route, const Vals &ranks,
                      int64_t experts) const {
    int64_t groupSize = experts / route.groups;
    auto rankGroup = [&](Val group, const Vals &known) {
      Vals members = mapItems(ranks, [&](Val item, Val rank) {
        return select(item / groupSize == group, rank, excludedRank);
      });
      Val score = keyOf(bestRank(members));
      if (groupSize > 1)
        score =
            score +
            keyOf(bestRank(withItem(members, bestItem(members), excludedRank)));
      return withItem(known, group, rankOf(score));
    };
    Vals groupRanks = forRange(
        0, route.groups, 1, filledList(route.groups, excludedRank), rankGroup);
    Vals kept = bestItems(groupRanks, route.groupsUsed);

    Vals masked = filledList(experts, rankOf(constant(f32(), minusInfinity)));
    return forRange(0, route.groupsUsed, 1, masked, [&](Val place, Vals list) {
      Val group = itemOf(kept, place);
      for (auto [i, rank] : llvm::enumerate(ranks)) {
        Val isMember = (i * warp.size + warp.lane()) / groupSize == group;
        list[i] = select(isMember, rank, list[i]);
      }
      return list;
    });
  }

  Vals weigh(const RouteSpec &route, ArrayRef<Val> scores, ArrayRef<Val> ids,
             int64_t experts) const {
    Vals weights = mapItems(ids, [&](Val, Val id) {
      return select(inRange(id, experts), itemOf(scores, id), 0);
    });
    if (route.gating == Gating::TopKSoftmax)
      weights = softmax(weights, route.k);
    if (route.normalization != Normalization::None) {
      Val sum = sumOf(weights, route.k);
      Val divisor = route.normalization == Normalization::Add
                        ? sum + route.epsilon
                        : select(sum < route.epsilon, route.epsilon, sum);
      weights =
          mapItems(weights, [&](Val, Val weight) { return weight / divisor; });
    }
    return mapItems(weights,
                    [&](Val, Val weight) { return weight * route.scale; });
  }

  /// Past its end the list repeats its last item.
  Vals loadList(Type type, Val address, int64_t length) const {
    return mapItems(filledList(length, 0), [&](Val item, Val) {
      return loadAt(type, address, min(item, length - 1));
    });
  }

  void storeList(ArrayRef<Val> list, Val address, int64_t length) const {
    mapItems(list, [&](Val item, Val entry) {
      ifThen(item < length, [&] { storeAt(entry, address, item); });
      return entry;
    });
  }

  Vals plusBias(Vals list, Val bias, int64_t length) const {
    if (bias)
      for (auto [entry, term] : llvm::zip(list, loadList(f32(), bias, length)))
        entry = entry + term;
    return list;
  }

  Vals chooseIds(const RouteSpec &route, ArrayRef<Val> keys,
                 int64_t experts) const {
    Vals ranks = mapItems(keys, [](Val, Val key) { return rankOf(key); });
    if (route.groups > 1)
      ranks = keepBestGroups(route, ranks, experts);
    return bestItems(keepItems(ranks, experts, excludedRank), route.k);
  }

  Warp warp;
};

} // namespace

void routeToken(Warp warp, Launch &launch, const Router &router, Val token,
                Val ids, Val weights) {
  TokenRouter(warp).emit(launch, router, token, ids, weights);
}

Launch chooseExperts(Warp warp, const Router &router) {
  auto body = [&](Launch &launch, Val tokens) {
    Val token = blockId() * warpsPerBlock + warp.id();
    Val slots = wide(token) * (router.op.getK() * 4);
    ifThen(token < tokens, [&] {
      routeToken(warp, launch, router, token, launch.write(router.ids) + slots,
                 launch.write(router.weights) + slots);
    });
  };
  return {router.op.getLoc(),
          "choose_experts",
          {{.threads = warpsPerBlock * warp.size}},
          {1, warpsPerBlock},
          body};
}

} // namespace moe::gen
