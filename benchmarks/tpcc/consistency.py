"""The consistency conditions of clause 3.3.2. Each query counts what breaks its conditions."""

from __future__ import annotations

from typing import Any

_PLACES = "GROUP BY 1, 2"
_LINES = """(SELECT ol_w_id, ol_d_id, ol_o_id, count(*) AS lines, count(ol_delivery_d) AS delivered,
    sum(CASE WHEN ol_delivery_d IS NULL THEN 0 ELSE ol_amount END) AS billed
    FROM order_line GROUP BY 1, 2, 3) l
    ON ol_w_id = o_w_id AND ol_d_id = o_d_id AND ol_o_id = o_id"""

CONDITIONS = {
    "1 and 8": """SELECT count(*) FROM warehouse
        JOIN (SELECT d_w_id, sum(d_ytd) AS districts FROM district GROUP BY 1) d ON d_w_id = w_id
        JOIN (SELECT h_w_id, sum(h_amount) AS paid FROM history GROUP BY 1) h ON h_w_id = w_id
        WHERE w_ytd <> districts OR w_ytd <> paid""",
    # Condition 11 holds as written only until the first delivery, so this counts deliveries too.
    "2, 3, 9 and 11": f"""SELECT count(*) FROM district
        JOIN (SELECT o_w_id, o_d_id, max(o_id) AS last, count(*) AS orders FROM orders {_PLACES}) o
            ON o_w_id = d_w_id AND o_d_id = d_id
        JOIN (SELECT no_w_id, no_d_id, min(no_o_id) AS oldest, max(no_o_id) AS newest,
            count(*) AS waiting FROM new_order {_PLACES}) n ON no_w_id = d_w_id AND no_d_id = d_id
        JOIN (SELECT h_w_id, h_d_id, sum(h_amount) AS paid FROM history {_PLACES}) h
            ON h_w_id = d_w_id AND h_d_id = d_id
        JOIN (SELECT c_w_id, c_d_id, sum(c_delivery_cnt) AS deliveries FROM customer {_PLACES}) c
            ON c_w_id = d_w_id AND c_d_id = d_id
        WHERE d_next_o_id - 1 <> last OR last <> newest OR newest - oldest + 1 <> waiting
            OR d_ytd <> paid OR orders - waiting <> 2100 + deliveries""",
    "4 to 7": f"""SELECT count(*) FROM orders FULL JOIN {_LINES}
        LEFT JOIN new_order ON no_w_id = o_w_id AND no_d_id = o_d_id AND no_o_id = o_id
        WHERE o_ol_cnt IS DISTINCT FROM lines OR (o_carrier_id IS NULL) = (no_o_id IS NULL)
            OR delivered <> CASE WHEN o_carrier_id IS NULL THEN 0 ELSE lines END""",
    "10 and 12": f"""SELECT count(*) FROM customer
        JOIN (SELECT o_w_id, o_d_id, o_c_id, sum(billed) AS billed FROM orders JOIN {_LINES}
            GROUP BY 1, 2, 3) o ON o_w_id = c_w_id AND o_d_id = c_d_id AND o_c_id = c_id
        JOIN (SELECT h_c_w_id, h_c_d_id, h_c_id, sum(h_amount) AS paid FROM history
            GROUP BY 1, 2, 3) h ON h_c_w_id = c_w_id AND h_c_d_id = c_d_id AND h_c_id = c_id
        WHERE c_balance <> billed - paid OR c_balance + c_ytd_payment <> billed""",
}
# Sides that have played the same transactions agree on these.
TOTALS = """SELECT (SELECT sum(c_balance) FROM customer), (SELECT sum(s_quantity) FROM stock),
    (SELECT sum(ol_amount) FROM order_line), (SELECT count(*) FROM new_order)"""


def broken_conditions(connection: Any) -> list[str]:
    return [name for name, query in CONDITIONS.items() if connection.execute(query).fetchone()[0]]
