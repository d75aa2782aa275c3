\ Model model
\ LP format - for model browsing. Use MPS format to capture full model detail.
Maximize
  a + 2 b - c - d + 0.001 f + 3 g + h + 0 unused + k + 0 z - 7.5 Constant
Subject To
 r: - a + b + c + Rgr = 9.5
 s: a + c >= -7
 t: d + f >= -4
 u: b + 2 k <= 31
 v: d + k <= 20
Bounds
\ Note: variable lower bounds are 0 unless specified otherwise
 -infinity <= a <= -2
 c free
 d >= -3
 -infinity <= f <= 4
 g = 2
 -5 <= h <= -1
 unused <= 3
 z <= 3
 Rgr <= 7.5
 Constant = 1
Generals
 b d h k z
End
