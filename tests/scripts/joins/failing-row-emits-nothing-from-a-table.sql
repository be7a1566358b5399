-- A row is rejected as a whole: when the condition fails on one of its pairs, or a scalar subquery finds two rows.
CREATE TABLE orders (k STRING, v INT) USING memory;
CREATE TABLE parts (k STRING, d INT) USING json OPTIONS ('path' = 'parts.json');
CREATE TABLE names (v INT, name STRING) USING json OPTIONS ('path' = 'names.json');
CREATE TABLE out USING memory;
INSERT INTO out
SELECT d, (SELECT name FROM names n WHERE n.v = o.v) AS name
FROM orders o JOIN parts p ON o.k = p.k AND 100 div (o.v - p.d) > 0;
