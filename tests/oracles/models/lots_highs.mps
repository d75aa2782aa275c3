NAME        lots_highs
ROWS
 N  Obj     
 E  r0      
 E  r1      
 E  r2      
 L  r3      
 L  r4      
 L  r5      
COLUMNS
    make[1]   Obj       3
    make[1]   r0        1
    make[1]   r3        1
    make[2]   Obj       2
    make[2]   r1        1
    make[2]   r4        1
    make[3]   Obj       5
    make[3]   r2        1
    make[3]   r5        1
    stock[1]  Obj       0.5
    stock[1]  r0        -1
    stock[1]  r1        1
    stock[2]  Obj       0.5
    stock[2]  r1        -1
    stock[2]  r2        1
    stock[3]  Obj       0.5
    stock[3]  r2        -1
    MARK0000  'MARKER'                 'INTORG'
    setup[1]  Obj       25
    setup[1]  r3        -60
    setup[2]  Obj       25
    setup[2]  r4        -60
    setup[3]  Obj       25
    setup[3]  r5        -60
    MARK0001  'MARKER'                 'INTEND'
RHS
    RHS_V     Obj       -100
    RHS_V     r0        20
    RHS_V     r2        35
BOUNDS
 BV BOUND     setup[1]
 BV BOUND     setup[2]
 BV BOUND     setup[3]
ENDATA
