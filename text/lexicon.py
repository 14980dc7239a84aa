"""Word lists for monetary policy. They are model-labelled, and were tuned on no text or market.

Tone says whether conditions are good or bad. Direction says whether something grew or shrank, which
may be either: so "inflation", "low", "rise" and "fall" have no tone.
"""

from types import MappingProxyType

_POSITIVE = """
    anchored balanced benefit benefited benefiting benefits beneficial benign best better bolster bolstered
    bolstering boom booming boost boosted boosting boosts brighter brisk briskly buoyancy buoyant buoyed
    calm calmer confident encouraging encouragingly expansion expansionary favorable favorably favourable
    favourably gain gained gains healthier healthy impressive improve improved improvement improvements
    improves improving momentum opportunities optimism optimistic orderly positive profitable progress
    prosperity rallied rally reassurance reassuring rebound rebounded rebounding recover recovered
    recoveries recovering recovers recovery resilience resilient revival revive revived robust robustly
    solid solidly stabilisation stabilise stabilised stabilising stabilization stabilize stabilized
    stabilizing strength strengthen strengthened strengthening strengthens strong stronger strongest
    strongly succeeded success successful supportive sustainable upbeat upswing upturn vigor vigorous vigour
    welcome
"""
_NEGATIVE = """
    adverse adversely anemic anaemic anxiety arrears bankruptcies bankruptcy bleak collapse collapsed
    concern concerned concerns contagion contraction contractionary crises crisis damage damaged damaging
    dampen dampened dampening damped damping default defaults delinquencies delinquency depress depressed
    depressing deteriorate deteriorated deteriorating deterioration difficult difficulties difficulty
    disappointed disappointing dislocation dislocations disorderly disrupt disrupted disruption disruptions
    distress distressed downbeat downside downturn drag failure failures falter faltered faltering fear
    fears foreclosure foreclosures fragile fragility gloomy headwind headwinds illiquid imbalance imbalances
    impaired impairment insolvencies instability lackluster lacklustre layoffs loss losses negative
    pessimism pessimistic poor problem problems recession recessions redundancies severe shortfall slack
    slowdown sluggish slump slumped soft soften softened softening softer softness stagnant stagnation
    stalled strain strained strains stress stressed stresses subdued tensions threat threaten threatened
    threats turbulence turmoil uncertain uncertainties uncertainty unfavorable unfavourable unsustainable
    vulnerabilities vulnerability vulnerable weak weaken weakened weakening weakens weaker weakest weakness
    weaknesses worried worries worse worsen worsened worsening worst
"""
_UP = """
    accelerate accelerated accelerating acceleration climbed expanded grew higher increase increased
    increases increasing picked pickup raise raised rise risen rises rising rose strengthened stronger
    surged upward
"""
_DOWN = """
    contracted decelerated deceleration decline declined declines declining decrease decreased downward drop
    dropped fall fallen falling falls fell lower lowered reduced reduction slowed slower slowing weakened
    weaker
"""

POLICY_LEXICON = MappingProxyType(dict.fromkeys(_POSITIVE.split(), 1) | dict.fromkeys(_NEGATIVE.split(), -1))
UP_WORDS = tuple(_UP.split())
DOWN_WORDS = tuple(_DOWN.split())
