CREATE TABLE words (word STRING, n INT) USING memory;
CREATE TABLE mapped USING memory;
CREATE TABLE counted USING memory;
CREATE TABLE expanded USING memory;
CREATE FUNCTION backwards(text STRING) RETURNS STRING LANGUAGE C HANDLER 'plugin.so:backwards';
CREATE FUNCTION countdown(start INT) RETURNS TABLE (left INT) LANGUAGE C HANDLER 'plugin.so:countdown';

INSERT INTO mapped SELECT backwards(upper(backwards(word))) AS word FROM words WHERE n > 0;
INSERT INTO counted SELECT backwards(word) AS word, backwards(CAST(sum(n) AS STRING)) AS n FROM words
                    WHERE word <> 'bad' GROUP BY word;
INSERT INTO expanded SELECT word, left FROM words, LATERAL countdown(n) WHERE n < 3;
