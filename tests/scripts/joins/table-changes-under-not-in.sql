-- NOT IN and IN keep their nulls as the table is replaced.
CREATE TABLE logins (ip STRING) USING memory;
CREATE TABLE blocked (ip STRING) USING json OPTIONS ('path' = 'blocked.json', 'refreshInterval' = '1 minute');
CREATE TABLE out USING memory;
INSERT INTO out SELECT ip, ip NOT IN (SELECT ip FROM blocked) AS allowed FROM logins;
