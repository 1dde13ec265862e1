import java.math.BigDecimal;
import java.sql.*;
import java.time.LocalDate;
import java.util.StringJoiner;

/** Prints what the driver makes of a database. JdbcSession.out is what PostgreSQL gives. */
public class JdbcSession {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            connection.setAutoCommit(false);
            connection.createStatement().execute("""
                CREATE SCHEMA shop;
                CREATE TABLE shop.buyers (id serial PRIMARY KEY, name varchar(20) NOT NULL UNIQUE);
                CREATE TABLE shop.orders (buyer int REFERENCES shop.buyers ON DELETE CASCADE,
                    number bigint, total numeric(8, 2) DEFAULT 0, day date, tags text[],
                    PRIMARY KEY (buyer, number));
                CREATE VIEW shop.totals AS SELECT sum(total) FROM shop.orders;
                CREATE FUNCTION shop.twice(int) RETURNS int LANGUAGE sql AS 'SELECT 2 * $1';
                COMMENT ON COLUMN shop.orders.total IS 'With tax'""");
            connection.setSchema("shop");
            write(connection);
            read(connection);
            describe(connection.getMetaData());
        }
    }

    static void write(Connection connection) throws SQLException {
        PreparedStatement buyers = connection.prepareStatement(
            "INSERT INTO buyers (name) VALUES (?)", Statement.RETURN_GENERATED_KEYS);
        for (String name : new String[] {"Ann", "Bob"}) {
            buyers.setString(1, name);
            buyers.addBatch();
        }
        buyers.executeBatch();
        print(buyers.getGeneratedKeys(), "id", "name");
        PreparedStatement orders =
            connection.prepareStatement("INSERT INTO orders VALUES (?, ?, ?, ?, ?)");
        for (int number = 0; number < 600; number++) {
            orders.setInt(1, 1 + number % 2);
            orders.setLong(2, number);
            orders.setBigDecimal(3, BigDecimal.valueOf(number, 2));
            orders.setObject(4, LocalDate.of(2024, 1, 1).plusDays(number));
            orders.setArray(5, connection.createArrayOf("text", new String[] {"a b", null}));
            orders.addBatch();
        }
        System.out.println("inserted " + java.util.Arrays.stream(orders.executeBatch()).sum());
        connection.commit();
        try {
            orders.addBatch();
            orders.executeBatch();
        } catch (BatchUpdateException error) {
            System.out.println("again " + error.getSQLState());
            connection.rollback();
        }
    }

    static void read(Connection connection) throws SQLException {
        PreparedStatement query =
            connection.prepareStatement("SELECT * FROM orders WHERE number > ? ORDER BY number");
        query.setFetchSize(2);
        for (int round = 0; round < 6; round++) { // From the fifth, the driver asks for binary.
            query.setInt(1, round < 5 ? 599 : 596);
            print(query.executeQuery(), "number", "total", "day");
        }
        CallableStatement call = connection.prepareCall("{? = call twice(?)}");
        call.registerOutParameter(1, Types.INTEGER);
        call.setInt(2, 21);
        call.execute();
        System.out.println("called " + call.getInt(1));
        ResultSetMetaData heading = query.getMetaData();
        for (int column = 1; column <= heading.getColumnCount(); column++) {
            System.out.println(heading.getTableName(column) + " " + heading.isNullable(column)
                + " " + heading.getColumnTypeName(column) + " " + heading.getScale(column));
        }
    }

    static void describe(DatabaseMetaData data) throws SQLException {
        print(data.getSchemas(null, "shop"), "TABLE_SCHEM");
        print(data.getTables(null, "shop", "%", null), "TABLE_NAME", "TABLE_TYPE");
        print(data.getColumns(null, "shop", "%s", "%"), "TABLE_NAME", "COLUMN_NAME", "DATA_TYPE",
            "TYPE_NAME", "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE", "COLUMN_DEF", "REMARKS",
            "ORDINAL_POSITION", "IS_AUTOINCREMENT");
        print(data.getPrimaryKeys(null, "shop", "orders"), "COLUMN_NAME", "KEY_SEQ", "PK_NAME");
        String[] keys = {"FK_NAME", "FKCOLUMN_NAME", "PK_NAME", "PKCOLUMN_NAME", "DELETE_RULE"};
        print(data.getImportedKeys(null, "shop", "orders"), keys);
        print(data.getExportedKeys(null, "shop", "buyers"), keys);
        print(data.getIndexInfo(null, "shop", "buyers", false, true),
            "INDEX_NAME", "NON_UNIQUE", "COLUMN_NAME", "ASC_OR_DESC");
        print(data.getBestRowIdentifier(null, "shop", "orders", 0, false), "COLUMN_NAME");
    }

    static void print(ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            StringJoiner line = new StringJoiner(" | ");
            for (String column : columns) {
                line.add(rows.getString(column));
            }
            System.out.println(line);
        }
    }
}
