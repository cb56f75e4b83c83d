#include "support.hpp"

namespace {

using hqnn::Content;
using hqnn::GateKind;

std::vector<bool> inert(const std::vector<hqnn::Gate>& gates,
                        const std::vector<Content>& measured) {
  return hqnn::inert_gates(gates, measured);
}

TEST(Inert, OnlyTheLastFactorOfARotCommutesWithZ) {
  const std::vector<hqnn::Gate> rot{
      {GateKind::diagonal, {0}}, {GateKind::mixing, {0}}, {GateKind::diagonal, {0}}};
  EXPECT_EQ(inert(rot, {Content::none}), std::vector({true, true, true}));
  EXPECT_EQ(inert(rot, {Content::diagonal}), std::vector({false, false, true}));
  EXPECT_EQ(inert(rot, {Content::any}), std::vector({false, false, false}));
}

TEST(Inert, CnotCarriesZToItsControlAndXToItsTarget) {
  const std::vector<hqnn::Gate> gates{{GateKind::mixing, {0}},
                                      {GateKind::diagonal, {0}},
                                      {GateKind::diagonal, {1}},
                                      {GateKind::cnot, {0, 1}}};
  EXPECT_EQ(inert(gates, {Content::none, Content::diagonal}),
            std::vector({false, true, true, false}));
  EXPECT_EQ(inert(gates, {Content::any, Content::none}), std::vector({false, false, false, false}));
}

TEST(Inert, MeasurementsAndGlobalPhasesAreNever) {
  EXPECT_EQ(
      inert({{GateKind::diagonal, {0}}, {GateKind::measurement, {0}}, {GateKind::diagonal, {}}},
            {Content::none}),
      std::vector({false, false, false}));
}

TEST(Inert, NamesBadInput) {
  const std::vector measured(2, Content::any);
  expect_refusal("gates[0] acts on wire 2", [&] { inert({{GateKind::mixing, {2}}}, measured); });
  expect_refusal("must have 2 wires", [&] { inert({{GateKind::cnot, {0}}}, measured); });
  expect_refusal("repeats wire 1", [&] { inert({{GateKind::cnot, {1, 1}}}, measured); });
}

}  // namespace
