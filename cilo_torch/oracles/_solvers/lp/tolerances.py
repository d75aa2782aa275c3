"""What an answer to a linear program must meet, whichever solver found it.

Each allowance is relative to the numbers that take part in one constraint, or in one variable's
reduced cost, at the answer. A large number elsewhere in the problem widens none of them.
"""

# A constraint may be off by the first share of its terms. A variable at a bound is exact, so its
# term counts only by the second share, which covers the rounding of the problem's own data.
FEASIBILITY, ROUNDING = 1e-12, 1e-14
# A reduced cost may have the wrong sign by the first share of its terms and of the largest cost.
# It must also stay within the second share of the variable's own cost plus the smallest cost.
OPTIMALITY, OWN_COST = 1e-11, 1e-7
EPSILON = 2.0**-53
