NAME        transport_highs
ROWS
 N  Obj     
 L  r0      
 L  r1      
 G  r2      
 G  r3      
 G  r4      
COLUMNS
    ship[north,1]  Obj       4
    ship[north,1]  r0        1
    ship[north,1]  r2        1
    ship[north,2]  Obj       6
    ship[north,2]  r0        1
    ship[north,2]  r3        1
    ship[north,10]  Obj       9
    ship[north,10]  r0        1
    ship[north,10]  r4        1
    ship[south,1]  Obj       5
    ship[south,1]  r1        1
    ship[south,1]  r2        1
    ship[south,2]  Obj       3
    ship[south,2]  r1        1
    ship[south,2]  r3        1
    ship[south,10]  Obj       7
    ship[south,10]  r1        1
    ship[south,10]  r4        1
RHS
    RHS_V     r0        30
    RHS_V     r1        25
    RHS_V     r2        12
    RHS_V     r3        18
    RHS_V     r4        20
ENDATA
