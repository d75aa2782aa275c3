\ Model model
\ LP format - for model browsing. Use MPS format to capture full model detail.
Minimize
  0.5 buy[oats] + 1.5 buy[eggs] + buy[milk]
Subject To
 protein: 4 buy[oats] + 13 buy[eggs] + 8 buy[milk] >= 55
 calcium: 2 buy[oats] + 54 buy[eggs] + 285 buy[milk] >= 800
 energy: 110 buy[oats] + 160 buy[eggs] + 160 buy[milk] + Rgenergy = 2400
Bounds
\ Note: variable lower bounds are 0 unless specified otherwise
 Rgenergy <= 400
End
