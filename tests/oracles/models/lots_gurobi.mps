NAME model
ROWS
 N  OBJ
 E  balance[1]
 E  balance[2]
 E  balance[3]
 L  open[1] 
 L  open[2] 
 L  open[3] 
COLUMNS
    make[1]   OBJ       3
    make[1]   balance[1]  1
    make[1]   open[1]   1
    make[2]   OBJ       2
    make[2]   balance[2]  1
    make[2]   open[2]   1
    make[3]   OBJ       5
    make[3]   balance[3]  1
    make[3]   open[3]   1
    stock[1]  OBJ       0.5
    stock[1]  balance[1]  -1
    stock[1]  balance[2]  1
    stock[2]  OBJ       0.5
    stock[2]  balance[2]  -1
    stock[2]  balance[3]  1
    stock[3]  OBJ       0.5
    stock[3]  balance[3]  -1
    MARKER    'MARKER'                 'INTORG'
    setup[1]  OBJ       25
    setup[1]  open[1]   -60
    setup[2]  OBJ       25
    setup[2]  open[2]   -60
    setup[3]  OBJ       25
    setup[3]  open[3]   -60
    MARKER    'MARKER'                 'INTEND'
RHS
    RHS1      OBJ       -100
    RHS1      balance[1]  20
    RHS1      balance[3]  35
BOUNDS
* Note: variable lower bounds are 0 unless specified otherwise
 BV BND1      setup[1]
 BV BND1      setup[2]
 BV BND1      setup[3]
ENDATA
