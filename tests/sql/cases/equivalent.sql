-- Two spellings a line, of the same tree but for positions.
SELECT a OR b AND NOT c = d IS NULL <=> SELECT a OR (b AND (NOT ((c = d) IS NULL)))
SELECT a || b + c * -d ^ e <=> SELECT a || (b + (c * ((-d) ^ e)))
SELECT -5::int, - - 5, a != b <=> SELECT -(CAST(5 AS int4)), 5, a <> b
SELECT a NOT ILIKE b ESCAPE c <=> SELECT a !~~* like_escape(b, c)
SELECT a NOT IN (SELECT 1) <=> SELECT NOT a = SOME (SELECT 1)
SELECT N'x', char 'x', a::char, a::float(24), a::float <=> SELECT 'x'::bpchar, 'x'::bpchar, a::bpchar(1), a::float4, a::pg_catalog.float8
SELECT timestamp(3) with time zone 'x', interval '-1' day <=> SELECT 'x'::timestamptz(3), '-1 day'::interval
SELECT E'\x41\101\u0041\'\q', U&'!0041!!' UESCAPE '!', $a$'$$$a$ <=> SELECT 'AAA''q', 'A!', '''$$'
SELECT E'\303\251\uD83D\uDE00', U&"\+01F600", ÉA <=> SELECT 'é😀', "😀", "Éa"
SELECT extract(YEAR FROM d), position(a IN b), trim(a FROM b) <=> SELECT "extract"('year', d), "position"(b, a), btrim(b, a)
SELECT substring(s FOR 2), a AT TIME ZONE b <=> SELECT substring(s, 1, 2::int), timezone(b, a)
SELECT a and, b OPERATOR(pg_catalog.+) c <=> SELECT a AS "and", b + c
TABLE t <=> ((SELECT ALL * FROM ONLY t LIMIT ALL))
TABLE a UNION TABLE b INTERSECT TABLE c EXCEPT TABLE d <=> (TABLE a UNION (TABLE b INTERSECT TABLE c)) EXCEPT TABLE d
(SELECT a FROM t LIMIT 1) ORDER BY a DESC <=> SELECT a FROM t ORDER BY a DESC NULLS FIRST FETCH NEXT ROW ONLY
SELECT * FROM a JOIN b JOIN c ON x ON y CROSS JOIN d <=> SELECT * FROM (a INNER JOIN (b JOIN c ON x) ON y) CROSS JOIN d
SELECT * FROM t AS OF SYSTEM TIME '-1s' u <=> SELECT * FROM t AS u AS OF SYSTEM TIME '-1s'
UPDATE t SET (a, b) = (1, 2) <=> UPDATE t SET a = 1, b = 2
COPY t FROM STDIN CSV HEADER FORCE NOT NULL a, b <=> COPY t FROM STDIN (format csv, header, force_not_null (a, b))
SET TIME ZONE LOCAL <=> SET SESSION "TimeZone" TO DEFAULT
SELECT '3 mons'::interval month, '2'::interval hour <=> SELECT '3 mons'::interval, '2 hour'::interval
SELECT a::int[3][], a::pg_catalog.text ARRAY[2] <=> SELECT a::int4[], a::text[]
SELECT j -> 'a' ->> b || c = d, j ? 'a' AND a[1] + 2 @> b <=> SELECT (((j -> 'a') ->> b) || c) = d, (j ? 'a') AND (((a[1]) + 2) @> b)
SELECT (a, b) OVERLAPS (c, d), f(x := 1) <=> SELECT overlaps(a, b, c, d), f(x => 1)
SELECT f() OVER (ROWS 1 PRECEDING) <=> SELECT f() OVER (ROWS BETWEEN 1 PRECEDING AND CURRENT ROW EXCLUDE NO OTHERS)
SELECT * FROM unnest(a, b) u, ROWS FROM (f()) <=> SELECT * FROM ROWS FROM (unnest(a), unnest(b)) u, f()
SELECT a INTO TEMP u FROM t <=> CREATE TEMPORARY TABLE u AS SELECT a FROM t
CREATE USER ann <=> CREATE ROLE ann LOGIN
SET ROLE ann <=> SET role TO ann
FETCH PRIOR FROM c <=> FETCH BACKWARD 1 c
