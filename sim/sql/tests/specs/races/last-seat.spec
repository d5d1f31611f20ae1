# Two customers try to book one seat, each with a single statement. Every permutation is safe, but
# both statements can take their snapshots before either commits. `--seeds 100` finds that.

setup { CREATE TABLE bookings (seat int, customer text) }
teardown { DROP TABLE bookings }

session a
step a_book { INSERT INTO bookings SELECT 7, 'a' WHERE NOT EXISTS (SELECT * FROM bookings WHERE seat = 7) }

session b
step b_book { INSERT INTO bookings SELECT 7, 'b' WHERE NOT EXISTS (SELECT * FROM bookings WHERE seat = 7) }
