-- The latest value of a primary key wins, a tombstone deletes, and a change emits nothing.
CREATE TABLE payments (card STRING) USING memory;
CREATE TABLE cards (card STRING, country STRING, PRIMARY KEY (card))
USING kafka OPTIONS ('kafka.bootstrap.servers' = '${BROKERS}', 'subscribe' = 'cards', 'format' = 'json');
CREATE TABLE out USING memory;
INSERT INTO out SELECT p.card, country FROM payments p LEFT JOIN cards c ON p.card = c.card;
