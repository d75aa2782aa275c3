Minimize
 cost: oil + gas + 12 coal
Subject To
 need_1: oil + gas + coal = 10
 need_2: gas >= 1
Bounds
 oil <= 10
 gas <= 4
End
