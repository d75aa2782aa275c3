*SENSE:Minimize
NAME          model
ROWS
 N  OBJ
 E  balance_1
 E  balance_2
 E  balance_3
 L  open_1
 L  open_2
 L  open_3
COLUMNS
    make_1    balance_1   1.000000000000e+00
    make_1    open_1     1.000000000000e+00
    make_1    OBJ        3.000000000000e+00
    make_2    balance_2   1.000000000000e+00
    make_2    open_2     1.000000000000e+00
    make_2    OBJ        2.000000000000e+00
    make_3    balance_3   1.000000000000e+00
    make_3    open_3     1.000000000000e+00
    make_3    OBJ        5.000000000000e+00
    MARK      'MARKER'                 'INTORG'
    setup_1   open_1    -6.000000000000e+01
    setup_1   OBJ        2.500000000000e+01
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    setup_2   open_2    -6.000000000000e+01
    setup_2   OBJ        2.500000000000e+01
    MARK      'MARKER'                 'INTEND'
    MARK      'MARKER'                 'INTORG'
    setup_3   open_3    -6.000000000000e+01
    setup_3   OBJ        2.500000000000e+01
    MARK      'MARKER'                 'INTEND'
    stock_1   balance_1  -1.000000000000e+00
    stock_1   balance_2   1.000000000000e+00
    stock_1   OBJ        5.000000000000e-01
    stock_2   balance_2  -1.000000000000e+00
    stock_2   balance_3   1.000000000000e+00
    stock_2   OBJ        5.000000000000e-01
    stock_3   balance_3  -1.000000000000e+00
    stock_3   OBJ        5.000000000000e-01
RHS
    RHS       balance_1   2.000000000000e+01
    RHS       balance_2   0.000000000000e+00
    RHS       balance_3   3.500000000000e+01
    RHS       open_1     0.000000000000e+00
    RHS       open_2     0.000000000000e+00
    RHS       open_3     0.000000000000e+00
BOUNDS
 BV BND       setup_1 
 BV BND       setup_2 
 BV BND       setup_3 
ENDATA
