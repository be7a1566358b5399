-- A schema that comes again is read the same way, whether its key is a bare value or an object.
CREATE TABLE prices (id DECIMAL(10,2), n INT)
USING kafka OPTIONS ('kafka.bootstrap.servers' = 'none', 'subscribe' = 'prices', 'format' = 'json',
                     'key' = 'id', 'keyFormat' = 'json');

SELECT id, n FROM prices;
