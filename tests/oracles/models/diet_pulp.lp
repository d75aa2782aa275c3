\* model *\
Minimize
OBJ: 1.5 buy_eggs + buy_milk + 0.5 buy_oats
Subject To
calcium: 54 buy_eggs + 285 buy_milk + 2 buy_oats >= 800
energy: 160 buy_eggs + 160 buy_milk + 110 buy_oats >= 2000
energy_most: 160 buy_eggs + 160 buy_milk + 110 buy_oats <= 2400
protein: 13 buy_eggs + 8 buy_milk + 4 buy_oats >= 55
End
