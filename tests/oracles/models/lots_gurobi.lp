\ Model model
\ LP format - for model browsing. Use MPS format to capture full model detail.
Minimize
  3 make[1] + 2 make[2] + 5 make[3] + 0.5 stock[1] + 0.5 stock[2]
   + 0.5 stock[3] + 25 setup[1] + 25 setup[2] + 25 setup[3] + 100 Constant
Subject To
 balance[1]: make[1] - stock[1] = 20
 balance[2]: make[2] + stock[1] - stock[2] = 0
 balance[3]: make[3] + stock[2] - stock[3] = 35
 open[1]: make[1] - 60 setup[1] <= 0
 open[2]: make[2] - 60 setup[2] <= 0
 open[3]: make[3] - 60 setup[3] <= 0
Bounds
\ Note: variable lower bounds are 0 unless specified otherwise
 Constant = 1
Binaries
 setup[1] setup[2] setup[3]
End
