\* model *\
Minimize
OBJ: 3 make_1 + 2 make_2 + 5 make_3 + 25 setup_1 + 25 setup_2 + 25 setup_3
 + 0.5 stock_1 + 0.5 stock_2 + 0.5 stock_3
Subject To
balance_1: make_1 - stock_1 = 20
balance_2: make_2 + stock_1 - stock_2 = 0
balance_3: make_3 + stock_2 - stock_3 = 35
open_1: make_1 - 60 setup_1 <= 0
open_2: make_2 - 60 setup_2 <= 0
open_3: make_3 - 60 setup_3 <= 0
Binaries
setup_1
setup_2
setup_3
End
