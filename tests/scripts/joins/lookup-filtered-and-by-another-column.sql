-- A key whose new value fails the filter, or moves to another team, loses its old row. A tombstone finds its row by
-- the message's key, however that is spelled.
CREATE TABLE alerts (team STRING) USING memory;
CREATE TABLE staff (org INT, id INT, team STRING, on_call BOOLEAN, shifts INT, PRIMARY KEY (org, id))
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'subscribe' = 'staff', 'format' = 'json');
CREATE TABLE out USING memory;
CREATE TEMPORARY VIEW on_call AS SELECT team, id, 24 div shifts AS hours FROM staff WHERE on_call AND shifts > 0;
INSERT INTO out SELECT id, hours FROM alerts JOIN on_call USING (team);
