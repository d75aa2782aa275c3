\ One day of power, in three blocks and in MW. Coal is slow to change, and gas shares one day's fuel.
\ Each day's demand and wind take the place of the numbers written here.
Minimize
 cost: 55 coal_night + 55 coal_day + 55 coal_peak
  + 0 gas_night + 0 gas_day + 0 gas_peak
  + 0 imports_night + 0 imports_day + 0 imports_peak
  + 2 wind_night + 2 wind_day + 2 wind_peak
Subject To
 demand_night: coal_night + gas_night + imports_night + wind_night = 300
 demand_day: coal_day + gas_day + imports_day + wind_day = 450
 demand_peak: coal_peak + gas_peak + imports_peak + wind_peak = 600
 rise_day: coal_day - coal_night <= 100
 fall_day: coal_night - coal_day <= 100
 rise_peak: coal_peak - coal_day <= 100
 fall_peak: coal_day - coal_peak <= 100
 fuel: gas_night + gas_day + gas_peak <= 600
Bounds
 coal_night <= 350
 coal_day <= 350
 coal_peak <= 350
 gas_night <= 300
 gas_day <= 300
 gas_peak <= 300
 imports_night <= 250
 imports_day <= 250
 imports_peak <= 250
 wind_night <= 100
 wind_day <= 100
 wind_peak <= 100
End
