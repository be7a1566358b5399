CREATE TABLE words (id INT, word STRING) USING memory;
CREATE TABLE before USING memory;
CREATE FUNCTION remember(words TABLE) RETURNS TABLE (last STRING, list STRING, map STRING) LANGUAGE C HANDLER 'plugin.so:remember';

INSERT INTO before SELECT * FROM remember(TABLE(words) PARTITION BY id);
