-- The clock functions read the record's arrival, in the session's zone. Patterns and zones may come with the row.
SET spark.sql.session.timeZone = America/Los_Angeles;

CREATE TABLE lines (line STRING, pattern STRING, zone STRING) USING memory;
CREATE TABLE seen USING memory;

INSERT INTO seen
SELECT line RLIKE pattern AS matches, current_date() AS today, unix_timestamp() AS seconds,
       convert_timezone(zone, localtimestamp()) AS there
FROM lines;
