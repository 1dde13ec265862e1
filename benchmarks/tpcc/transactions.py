"""The five transactions (clauses 2.4 to 2.8), as plain DB-API code that every side runs alike."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import cache
from time import perf_counter
from typing import Any

from benchmarks.tpcc.population import CUSTOMERS, DISTRICTS, ITEMS, RUNNING_CONSTANT, Chance

# One shuffled deck keeps the mix of clause 5.2.3.
DECK = ("new_order",) * 10 + ("payment",) * 10 + ("order_status", "delivery", "stock_level")
_CUSTOMER = "c_w_id = %s AND c_d_id = %s AND c_id = %s"
_ORDER_LINES = "ol_w_id = %s AND ol_d_id = %s AND ol_o_id = %s"


class Client:
    def __init__(self, connection: Any, warehouses: int, placeholder: str = "%s") -> None:
        self.connection, self._cursor = connection, connection.cursor()
        self._warehouses, self._chance = warehouses, Chance(2)
        self._spelled = cache(lambda statement: statement.replace("%s", placeholder))

    def play(self, decks: int) -> Iterator[tuple[str, float]]:
        """Each transaction's name and seconds."""
        chance = self._chance
        for name in (name for _ in range(decks) for name in chance.sample(DECK, len(DECK))):
            place = chance.randint(1, self._warehouses), chance.randint(1, DISTRICTS)
            started = perf_counter()
            getattr(self, name)(*place)
            self.connection.commit()
            yield name, perf_counter() - started

    def _run(self, statement: str, *parameters: object) -> None:
        self._cursor.execute(self._spelled(statement), parameters)

    def _rows(self, statement: str, *parameters: object) -> Any:
        self._cursor.execute(self._spelled(statement), parameters)
        return self._cursor.fetchall()

    def _remote(self, warehouse: int, share: float) -> int:
        if self._warehouses == 1 or self._chance.random() >= share:
            return warehouse
        return (warehouse + self._chance.randint(0, self._warehouses - 2)) % self._warehouses + 1

    def _customer_id(self) -> int:
        return self._chance.non_uniform(1023, 1, CUSTOMERS, 259)

    def _customer(self, *place: int) -> tuple[int, ...]:
        """Six in ten are found by name, as the middle one of those who have it."""
        if self._chance.random() >= 0.6:
            return *place, self._customer_id()
        found = self._rows(
            "SELECT c_id FROM customer WHERE c_w_id = %s AND c_d_id = %s AND c_last = %s"
            " ORDER BY c_first",
            *place,
            self._chance.last_name(RUNNING_CONSTANT),
        )
        return *place, found[(len(found) - 1) // 2][0]

    def new_order(self, *place: int) -> None:
        chance, (warehouse, district), customer = self._chance, place, self._customer_id()
        lines = [
            (chance.non_uniform(8191, 1, ITEMS, 7911), self._remote(warehouse, 0.01))
            for _ in range(chance.randint(5, 15))
        ]
        if chance.random() < 0.01:
            lines[-1] = ITEMS + 1, warehouse
        self._rows("SELECT w_tax FROM warehouse WHERE w_id = %s", warehouse)
        ((_, order),) = self._rows(
            "UPDATE district SET d_next_o_id = d_next_o_id + 1 WHERE d_w_id = %s AND d_id = %s"
            " RETURNING d_tax, d_next_o_id - 1",
            *place,
        )
        self._rows(
            f"SELECT c_discount, c_last, c_credit FROM customer WHERE {_CUSTOMER}", *place, customer
        )
        is_local = int(all(supplier == warehouse for _, supplier in lines))
        self._run(
            "INSERT INTO orders VALUES (%s, %s, %s, %s, %s, NULL, %s, %s)",
            *(*place, order, customer, datetime.now(), len(lines), is_local),
        )
        self._run("INSERT INTO new_order VALUES (%s, %s, %s)", *place, order)
        for number, (item, supplier) in enumerate(lines, 1):
            found = self._rows("SELECT i_price, i_name, i_data FROM item WHERE i_id = %s", item)
            if not found:
                self.connection.rollback()
                return
            quantity = chance.randint(1, 10)
            ((stocked, info, _),) = self._rows(
                f"SELECT s_quantity, s_dist_{district:02}, s_data FROM stock"
                " WHERE s_w_id = %s AND s_i_id = %s",
                supplier,
                item,
            )
            left = stocked - quantity + (91 if stocked < quantity + 10 else 0)
            self._run(
                "UPDATE stock SET s_quantity = %s, s_ytd = s_ytd + %s,"
                " s_order_cnt = s_order_cnt + 1, s_remote_cnt = s_remote_cnt + %s"
                " WHERE s_w_id = %s AND s_i_id = %s",
                *(left, quantity, int(supplier != warehouse), supplier, item),
            )
            self._run(
                "INSERT INTO order_line VALUES (%s, %s, %s, %s, %s, %s, NULL, %s, %s, %s)",
                *(*place, order, number, item, supplier, quantity, quantity * found[0][0], info),
            )

    def payment(self, *place: int) -> None:
        chance, warehouse = self._chance, place[0]
        amount, home = Decimal(chance.decimal(100, 500_000)), self._remote(warehouse, 0.15)
        ((warehouse_name, *_),) = self._rows(
            "UPDATE warehouse SET w_ytd = w_ytd + %s WHERE w_id = %s"
            " RETURNING w_name, w_street_1, w_street_2, w_city, w_state, w_zip",
            amount,
            warehouse,
        )
        ((district_name, *_),) = self._rows(
            "UPDATE district SET d_ytd = d_ytd + %s WHERE d_w_id = %s AND d_id = %s"
            " RETURNING d_name, d_street_1, d_street_2, d_city, d_state, d_zip",
            amount,
            *place,
        )
        district = place[1] if home == warehouse else chance.randint(1, DISTRICTS)
        customer = self._customer(home, district)
        ((credit, *_),) = self._rows(
            "UPDATE customer SET c_balance = c_balance - %s, c_ytd_payment = c_ytd_payment + %s,"
            f" c_payment_cnt = c_payment_cnt + 1 WHERE {_CUSTOMER}"
            " RETURNING c_credit, c_first, c_middle, c_last, c_street_1, c_street_2, c_city,"
            " c_state, c_zip, c_phone, c_since, c_credit_lim, c_discount, c_balance",
            *(amount, amount, *customer),
        )
        if credit == "BC":
            ((data,),) = self._rows(f"SELECT c_data FROM customer WHERE {_CUSTOMER}", *customer)
            data = " ".join(map(str, (*customer, *place, amount, data)))[:500]
            self._run(f"UPDATE customer SET c_data = %s WHERE {_CUSTOMER}", data, *customer)
        self._run(
            "INSERT INTO history VALUES (%s, %s, %s, %s, %s, %s, %s, %s)",
            *(*customer, *place, datetime.now(), amount, f"{warehouse_name}    {district_name}"),
        )

    def order_status(self, *place: int) -> None:
        customer = self._customer(*place)
        self._rows(
            f"SELECT c_balance, c_first, c_middle, c_last FROM customer WHERE {_CUSTOMER}",
            *customer,
        )
        ((order, *_),) = self._rows(
            "SELECT o_id, o_entry_d, o_carrier_id FROM orders"
            " WHERE o_w_id = %s AND o_d_id = %s AND o_c_id = %s ORDER BY o_id DESC LIMIT 1",
            *customer,
        )
        self._rows(
            "SELECT ol_i_id, ol_supply_w_id, ol_quantity, ol_amount, ol_delivery_d"
            f" FROM order_line WHERE {_ORDER_LINES}",
            *place,
            order,
        )

    def delivery(self, warehouse: int, _: int) -> None:
        carrier = self._chance.randint(1, 10)
        for place in ((warehouse, district) for district in range(1, DISTRICTS + 1)):
            for (oldest,) in self._rows(
                "SELECT no_o_id FROM new_order WHERE no_w_id = %s AND no_d_id = %s"
                " ORDER BY no_o_id LIMIT 1",
                *place,
            ):
                self._deliver((*place, oldest), carrier)

    def _deliver(self, order: tuple[int, ...], carrier: int) -> None:
        self._run(
            "DELETE FROM new_order WHERE no_w_id = %s AND no_d_id = %s AND no_o_id = %s", *order
        )
        ((customer,),) = self._rows(
            "UPDATE orders SET o_carrier_id = %s WHERE o_w_id = %s AND o_d_id = %s AND o_id = %s"
            " RETURNING o_c_id",
            carrier,
            *order,
        )
        self._run(
            f"UPDATE order_line SET ol_delivery_d = %s WHERE {_ORDER_LINES}", datetime.now(), *order
        )
        ((total,),) = self._rows(
            f"SELECT sum(ol_amount) FROM order_line WHERE {_ORDER_LINES}", *order
        )
        self._run(
            "UPDATE customer SET c_balance = c_balance + %s, c_delivery_cnt = c_delivery_cnt + 1"
            f" WHERE {_CUSTOMER}",
            *(total, *order[:2], customer),
        )

    def stock_level(self, *place: int) -> None:
        ((following,),) = self._rows(
            "SELECT d_next_o_id FROM district WHERE d_w_id = %s AND d_id = %s", *place
        )
        self._rows(
            "SELECT count(DISTINCT s_i_id) FROM order_line JOIN stock ON s_i_id = ol_i_id"
            " WHERE ol_w_id = %s AND ol_d_id = %s AND ol_o_id >= %s AND ol_o_id < %s"
            " AND s_w_id = %s AND s_quantity < %s",
            *(*place, following - 20, following, place[0], self._chance.randint(10, 20)),
        )
