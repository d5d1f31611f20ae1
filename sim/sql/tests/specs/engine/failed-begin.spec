# A BEGIN that fails leaves the session outside a transaction block.

session a
step late_begin { SELECT 1; BEGIN ISOLATION LEVEL SERIALIZABLE }
step next { SELECT 2 }
