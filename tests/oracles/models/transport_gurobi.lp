\ Model model
\ LP format - for model browsing. Use MPS format to capture full model detail.
Minimize
  4 ship[north,1] + 6 ship[north,2] + 9 ship[north,10] + 5 ship[south,1]
   + 3 ship[south,2] + 7 ship[south,10]
Subject To
 supply[north]: ship[north,1] + ship[north,2] + ship[north,10] <= 30
 supply[south]: ship[south,1] + ship[south,2] + ship[south,10] <= 25
 demand[1]: ship[north,1] + ship[south,1] >= 12
 demand[2]: ship[north,2] + ship[south,2] >= 18
 demand[10]: ship[north,10] + ship[south,10] >= 20
Bounds
\ Note: variable lower bounds are 0 unless specified otherwise
End
