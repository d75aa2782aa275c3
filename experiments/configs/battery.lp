\ A 2 MWh battery that moves 0.5 MWh in a half-hour, over one day that starts and ends empty.
\ It stores 90% of what it buys, and each MWh sold costs 5 in wear. net = charge - discharge.
Minimize
 cost:
  + 0 net_0 + 5 discharge_0 + 0 net_1 + 5 discharge_1 + 0 net_2 + 5 discharge_2
  + 0 net_3 + 5 discharge_3 + 0 net_4 + 5 discharge_4 + 0 net_5 + 5 discharge_5
  + 0 net_6 + 5 discharge_6 + 0 net_7 + 5 discharge_7 + 0 net_8 + 5 discharge_8
  + 0 net_9 + 5 discharge_9 + 0 net_10 + 5 discharge_10 + 0 net_11 + 5 discharge_11
  + 0 net_12 + 5 discharge_12 + 0 net_13 + 5 discharge_13 + 0 net_14 + 5 discharge_14
  + 0 net_15 + 5 discharge_15 + 0 net_16 + 5 discharge_16 + 0 net_17 + 5 discharge_17
  + 0 net_18 + 5 discharge_18 + 0 net_19 + 5 discharge_19 + 0 net_20 + 5 discharge_20
  + 0 net_21 + 5 discharge_21 + 0 net_22 + 5 discharge_22 + 0 net_23 + 5 discharge_23
  + 0 net_24 + 5 discharge_24 + 0 net_25 + 5 discharge_25 + 0 net_26 + 5 discharge_26
  + 0 net_27 + 5 discharge_27 + 0 net_28 + 5 discharge_28 + 0 net_29 + 5 discharge_29
  + 0 net_30 + 5 discharge_30 + 0 net_31 + 5 discharge_31 + 0 net_32 + 5 discharge_32
  + 0 net_33 + 5 discharge_33 + 0 net_34 + 5 discharge_34 + 0 net_35 + 5 discharge_35
  + 0 net_36 + 5 discharge_36 + 0 net_37 + 5 discharge_37 + 0 net_38 + 5 discharge_38
  + 0 net_39 + 5 discharge_39 + 0 net_40 + 5 discharge_40 + 0 net_41 + 5 discharge_41
  + 0 net_42 + 5 discharge_42 + 0 net_43 + 5 discharge_43 + 0 net_44 + 5 discharge_44
  + 0 net_45 + 5 discharge_45 + 0 net_46 + 5 discharge_46 + 0 net_47 + 5 discharge_47
Subject To
 trade_0: net_0 - charge_0 + discharge_0 = 0
 trade_1: net_1 - charge_1 + discharge_1 = 0
 trade_2: net_2 - charge_2 + discharge_2 = 0
 trade_3: net_3 - charge_3 + discharge_3 = 0
 trade_4: net_4 - charge_4 + discharge_4 = 0
 trade_5: net_5 - charge_5 + discharge_5 = 0
 trade_6: net_6 - charge_6 + discharge_6 = 0
 trade_7: net_7 - charge_7 + discharge_7 = 0
 trade_8: net_8 - charge_8 + discharge_8 = 0
 trade_9: net_9 - charge_9 + discharge_9 = 0
 trade_10: net_10 - charge_10 + discharge_10 = 0
 trade_11: net_11 - charge_11 + discharge_11 = 0
 trade_12: net_12 - charge_12 + discharge_12 = 0
 trade_13: net_13 - charge_13 + discharge_13 = 0
 trade_14: net_14 - charge_14 + discharge_14 = 0
 trade_15: net_15 - charge_15 + discharge_15 = 0
 trade_16: net_16 - charge_16 + discharge_16 = 0
 trade_17: net_17 - charge_17 + discharge_17 = 0
 trade_18: net_18 - charge_18 + discharge_18 = 0
 trade_19: net_19 - charge_19 + discharge_19 = 0
 trade_20: net_20 - charge_20 + discharge_20 = 0
 trade_21: net_21 - charge_21 + discharge_21 = 0
 trade_22: net_22 - charge_22 + discharge_22 = 0
 trade_23: net_23 - charge_23 + discharge_23 = 0
 trade_24: net_24 - charge_24 + discharge_24 = 0
 trade_25: net_25 - charge_25 + discharge_25 = 0
 trade_26: net_26 - charge_26 + discharge_26 = 0
 trade_27: net_27 - charge_27 + discharge_27 = 0
 trade_28: net_28 - charge_28 + discharge_28 = 0
 trade_29: net_29 - charge_29 + discharge_29 = 0
 trade_30: net_30 - charge_30 + discharge_30 = 0
 trade_31: net_31 - charge_31 + discharge_31 = 0
 trade_32: net_32 - charge_32 + discharge_32 = 0
 trade_33: net_33 - charge_33 + discharge_33 = 0
 trade_34: net_34 - charge_34 + discharge_34 = 0
 trade_35: net_35 - charge_35 + discharge_35 = 0
 trade_36: net_36 - charge_36 + discharge_36 = 0
 trade_37: net_37 - charge_37 + discharge_37 = 0
 trade_38: net_38 - charge_38 + discharge_38 = 0
 trade_39: net_39 - charge_39 + discharge_39 = 0
 trade_40: net_40 - charge_40 + discharge_40 = 0
 trade_41: net_41 - charge_41 + discharge_41 = 0
 trade_42: net_42 - charge_42 + discharge_42 = 0
 trade_43: net_43 - charge_43 + discharge_43 = 0
 trade_44: net_44 - charge_44 + discharge_44 = 0
 trade_45: net_45 - charge_45 + discharge_45 = 0
 trade_46: net_46 - charge_46 + discharge_46 = 0
 trade_47: net_47 - charge_47 + discharge_47 = 0
 store_0: level_0 - 0.9 charge_0 + discharge_0 = 0
 store_1: level_1 - level_0 - 0.9 charge_1 + discharge_1 = 0
 store_2: level_2 - level_1 - 0.9 charge_2 + discharge_2 = 0
 store_3: level_3 - level_2 - 0.9 charge_3 + discharge_3 = 0
 store_4: level_4 - level_3 - 0.9 charge_4 + discharge_4 = 0
 store_5: level_5 - level_4 - 0.9 charge_5 + discharge_5 = 0
 store_6: level_6 - level_5 - 0.9 charge_6 + discharge_6 = 0
 store_7: level_7 - level_6 - 0.9 charge_7 + discharge_7 = 0
 store_8: level_8 - level_7 - 0.9 charge_8 + discharge_8 = 0
 store_9: level_9 - level_8 - 0.9 charge_9 + discharge_9 = 0
 store_10: level_10 - level_9 - 0.9 charge_10 + discharge_10 = 0
 store_11: level_11 - level_10 - 0.9 charge_11 + discharge_11 = 0
 store_12: level_12 - level_11 - 0.9 charge_12 + discharge_12 = 0
 store_13: level_13 - level_12 - 0.9 charge_13 + discharge_13 = 0
 store_14: level_14 - level_13 - 0.9 charge_14 + discharge_14 = 0
 store_15: level_15 - level_14 - 0.9 charge_15 + discharge_15 = 0
 store_16: level_16 - level_15 - 0.9 charge_16 + discharge_16 = 0
 store_17: level_17 - level_16 - 0.9 charge_17 + discharge_17 = 0
 store_18: level_18 - level_17 - 0.9 charge_18 + discharge_18 = 0
 store_19: level_19 - level_18 - 0.9 charge_19 + discharge_19 = 0
 store_20: level_20 - level_19 - 0.9 charge_20 + discharge_20 = 0
 store_21: level_21 - level_20 - 0.9 charge_21 + discharge_21 = 0
 store_22: level_22 - level_21 - 0.9 charge_22 + discharge_22 = 0
 store_23: level_23 - level_22 - 0.9 charge_23 + discharge_23 = 0
 store_24: level_24 - level_23 - 0.9 charge_24 + discharge_24 = 0
 store_25: level_25 - level_24 - 0.9 charge_25 + discharge_25 = 0
 store_26: level_26 - level_25 - 0.9 charge_26 + discharge_26 = 0
 store_27: level_27 - level_26 - 0.9 charge_27 + discharge_27 = 0
 store_28: level_28 - level_27 - 0.9 charge_28 + discharge_28 = 0
 store_29: level_29 - level_28 - 0.9 charge_29 + discharge_29 = 0
 store_30: level_30 - level_29 - 0.9 charge_30 + discharge_30 = 0
 store_31: level_31 - level_30 - 0.9 charge_31 + discharge_31 = 0
 store_32: level_32 - level_31 - 0.9 charge_32 + discharge_32 = 0
 store_33: level_33 - level_32 - 0.9 charge_33 + discharge_33 = 0
 store_34: level_34 - level_33 - 0.9 charge_34 + discharge_34 = 0
 store_35: level_35 - level_34 - 0.9 charge_35 + discharge_35 = 0
 store_36: level_36 - level_35 - 0.9 charge_36 + discharge_36 = 0
 store_37: level_37 - level_36 - 0.9 charge_37 + discharge_37 = 0
 store_38: level_38 - level_37 - 0.9 charge_38 + discharge_38 = 0
 store_39: level_39 - level_38 - 0.9 charge_39 + discharge_39 = 0
 store_40: level_40 - level_39 - 0.9 charge_40 + discharge_40 = 0
 store_41: level_41 - level_40 - 0.9 charge_41 + discharge_41 = 0
 store_42: level_42 - level_41 - 0.9 charge_42 + discharge_42 = 0
 store_43: level_43 - level_42 - 0.9 charge_43 + discharge_43 = 0
 store_44: level_44 - level_43 - 0.9 charge_44 + discharge_44 = 0
 store_45: level_45 - level_44 - 0.9 charge_45 + discharge_45 = 0
 store_46: level_46 - level_45 - 0.9 charge_46 + discharge_46 = 0
 store_47: level_47 - level_46 - 0.9 charge_47 + discharge_47 = 0
Bounds
 net_0 free
 charge_0 <= 0.5
 discharge_0 <= 0.5
 level_0 <= 2
 net_1 free
 charge_1 <= 0.5
 discharge_1 <= 0.5
 level_1 <= 2
 net_2 free
 charge_2 <= 0.5
 discharge_2 <= 0.5
 level_2 <= 2
 net_3 free
 charge_3 <= 0.5
 discharge_3 <= 0.5
 level_3 <= 2
 net_4 free
 charge_4 <= 0.5
 discharge_4 <= 0.5
 level_4 <= 2
 net_5 free
 charge_5 <= 0.5
 discharge_5 <= 0.5
 level_5 <= 2
 net_6 free
 charge_6 <= 0.5
 discharge_6 <= 0.5
 level_6 <= 2
 net_7 free
 charge_7 <= 0.5
 discharge_7 <= 0.5
 level_7 <= 2
 net_8 free
 charge_8 <= 0.5
 discharge_8 <= 0.5
 level_8 <= 2
 net_9 free
 charge_9 <= 0.5
 discharge_9 <= 0.5
 level_9 <= 2
 net_10 free
 charge_10 <= 0.5
 discharge_10 <= 0.5
 level_10 <= 2
 net_11 free
 charge_11 <= 0.5
 discharge_11 <= 0.5
 level_11 <= 2
 net_12 free
 charge_12 <= 0.5
 discharge_12 <= 0.5
 level_12 <= 2
 net_13 free
 charge_13 <= 0.5
 discharge_13 <= 0.5
 level_13 <= 2
 net_14 free
 charge_14 <= 0.5
 discharge_14 <= 0.5
 level_14 <= 2
 net_15 free
 charge_15 <= 0.5
 discharge_15 <= 0.5
 level_15 <= 2
 net_16 free
 charge_16 <= 0.5
 discharge_16 <= 0.5
 level_16 <= 2
 net_17 free
 charge_17 <= 0.5
 discharge_17 <= 0.5
 level_17 <= 2
 net_18 free
 charge_18 <= 0.5
 discharge_18 <= 0.5
 level_18 <= 2
 net_19 free
 charge_19 <= 0.5
 discharge_19 <= 0.5
 level_19 <= 2
 net_20 free
 charge_20 <= 0.5
 discharge_20 <= 0.5
 level_20 <= 2
 net_21 free
 charge_21 <= 0.5
 discharge_21 <= 0.5
 level_21 <= 2
 net_22 free
 charge_22 <= 0.5
 discharge_22 <= 0.5
 level_22 <= 2
 net_23 free
 charge_23 <= 0.5
 discharge_23 <= 0.5
 level_23 <= 2
 net_24 free
 charge_24 <= 0.5
 discharge_24 <= 0.5
 level_24 <= 2
 net_25 free
 charge_25 <= 0.5
 discharge_25 <= 0.5
 level_25 <= 2
 net_26 free
 charge_26 <= 0.5
 discharge_26 <= 0.5
 level_26 <= 2
 net_27 free
 charge_27 <= 0.5
 discharge_27 <= 0.5
 level_27 <= 2
 net_28 free
 charge_28 <= 0.5
 discharge_28 <= 0.5
 level_28 <= 2
 net_29 free
 charge_29 <= 0.5
 discharge_29 <= 0.5
 level_29 <= 2
 net_30 free
 charge_30 <= 0.5
 discharge_30 <= 0.5
 level_30 <= 2
 net_31 free
 charge_31 <= 0.5
 discharge_31 <= 0.5
 level_31 <= 2
 net_32 free
 charge_32 <= 0.5
 discharge_32 <= 0.5
 level_32 <= 2
 net_33 free
 charge_33 <= 0.5
 discharge_33 <= 0.5
 level_33 <= 2
 net_34 free
 charge_34 <= 0.5
 discharge_34 <= 0.5
 level_34 <= 2
 net_35 free
 charge_35 <= 0.5
 discharge_35 <= 0.5
 level_35 <= 2
 net_36 free
 charge_36 <= 0.5
 discharge_36 <= 0.5
 level_36 <= 2
 net_37 free
 charge_37 <= 0.5
 discharge_37 <= 0.5
 level_37 <= 2
 net_38 free
 charge_38 <= 0.5
 discharge_38 <= 0.5
 level_38 <= 2
 net_39 free
 charge_39 <= 0.5
 discharge_39 <= 0.5
 level_39 <= 2
 net_40 free
 charge_40 <= 0.5
 discharge_40 <= 0.5
 level_40 <= 2
 net_41 free
 charge_41 <= 0.5
 discharge_41 <= 0.5
 level_41 <= 2
 net_42 free
 charge_42 <= 0.5
 discharge_42 <= 0.5
 level_42 <= 2
 net_43 free
 charge_43 <= 0.5
 discharge_43 <= 0.5
 level_43 <= 2
 net_44 free
 charge_44 <= 0.5
 discharge_44 <= 0.5
 level_44 <= 2
 net_45 free
 charge_45 <= 0.5
 discharge_45 <= 0.5
 level_45 <= 2
 net_46 free
 charge_46 <= 0.5
 discharge_46 <= 0.5
 level_46 <= 2
 net_47 free
 charge_47 <= 0.5
 discharge_47 <= 0.5
 level_47 <= 0
End
