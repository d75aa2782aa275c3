NAME model
ROWS
 N  OBJ
 L  supply[north]
 L  supply[south]
 G  demand[1]
 G  demand[2]
 G  demand[10]
COLUMNS
    ship[north,1]  OBJ       4
    ship[north,1]  supply[north]  1
    ship[north,1]  demand[1]  1
    ship[north,2]  OBJ       6
    ship[north,2]  supply[north]  1
    ship[north,2]  demand[2]  1
    ship[north,10]  OBJ       9
    ship[north,10]  supply[north]  1
    ship[north,10]  demand[10]  1
    ship[south,1]  OBJ       5
    ship[south,1]  supply[south]  1
    ship[south,1]  demand[1]  1
    ship[south,2]  OBJ       3
    ship[south,2]  supply[south]  1
    ship[south,2]  demand[2]  1
    ship[south,10]  OBJ       7
    ship[south,10]  supply[south]  1
    ship[south,10]  demand[10]  1
RHS
    RHS1      supply[north]  30
    RHS1      supply[south]  25
    RHS1      demand[1]  12
    RHS1      demand[2]  18
    RHS1      demand[10]  20
BOUNDS
* Note: variable lower bounds are 0 unless specified otherwise
ENDATA
