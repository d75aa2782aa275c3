\ A battery that buys and sells up to 1 MWh in each hour of a day, and holds up to 2 MWh.
\ It starts empty, and stores 90% of what it buys. net = charge - discharge.
Minimize
 cost:
  + 0 net_0 + 0 net_1 + 0 net_2 + 0 net_3 + 0 net_4 + 0 net_5
  + 0 net_6 + 0 net_7 + 0 net_8 + 0 net_9 + 0 net_10 + 0 net_11
  + 0 net_12 + 0 net_13 + 0 net_14 + 0 net_15 + 0 net_16 + 0 net_17
  + 0 net_18 + 0 net_19 + 0 net_20 + 0 net_21 + 0 net_22 + 0 net_23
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
Bounds
 net_0 free
 charge_0 <= 1
 discharge_0 <= 1
 level_0 <= 2
 net_1 free
 charge_1 <= 1
 discharge_1 <= 1
 level_1 <= 2
 net_2 free
 charge_2 <= 1
 discharge_2 <= 1
 level_2 <= 2
 net_3 free
 charge_3 <= 1
 discharge_3 <= 1
 level_3 <= 2
 net_4 free
 charge_4 <= 1
 discharge_4 <= 1
 level_4 <= 2
 net_5 free
 charge_5 <= 1
 discharge_5 <= 1
 level_5 <= 2
 net_6 free
 charge_6 <= 1
 discharge_6 <= 1
 level_6 <= 2
 net_7 free
 charge_7 <= 1
 discharge_7 <= 1
 level_7 <= 2
 net_8 free
 charge_8 <= 1
 discharge_8 <= 1
 level_8 <= 2
 net_9 free
 charge_9 <= 1
 discharge_9 <= 1
 level_9 <= 2
 net_10 free
 charge_10 <= 1
 discharge_10 <= 1
 level_10 <= 2
 net_11 free
 charge_11 <= 1
 discharge_11 <= 1
 level_11 <= 2
 net_12 free
 charge_12 <= 1
 discharge_12 <= 1
 level_12 <= 2
 net_13 free
 charge_13 <= 1
 discharge_13 <= 1
 level_13 <= 2
 net_14 free
 charge_14 <= 1
 discharge_14 <= 1
 level_14 <= 2
 net_15 free
 charge_15 <= 1
 discharge_15 <= 1
 level_15 <= 2
 net_16 free
 charge_16 <= 1
 discharge_16 <= 1
 level_16 <= 2
 net_17 free
 charge_17 <= 1
 discharge_17 <= 1
 level_17 <= 2
 net_18 free
 charge_18 <= 1
 discharge_18 <= 1
 level_18 <= 2
 net_19 free
 charge_19 <= 1
 discharge_19 <= 1
 level_19 <= 2
 net_20 free
 charge_20 <= 1
 discharge_20 <= 1
 level_20 <= 2
 net_21 free
 charge_21 <= 1
 discharge_21 <= 1
 level_21 <= 2
 net_22 free
 charge_22 <= 1
 discharge_22 <= 1
 level_22 <= 2
 net_23 free
 charge_23 <= 1
 discharge_23 <= 1
 level_23 <= 2
End
