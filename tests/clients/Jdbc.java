import java.math.BigDecimal;
import java.sql.*;

/** Uses a server as a JDBC program would, and prints what it finds for test_tools.py to check. */
public class Jdbc {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0], "ann", "")) {
            DatabaseMetaData catalog = connection.getMetaData();
            print("schemas", catalog.getSchemas(), "TABLE_SCHEM");
            print("tables", catalog.getTables(null, null, "%", new String[] {"TABLE"}), "TABLE_NAME");
            print("columns", catalog.getColumns(null, "crm", "shops", "%"), "COLUMN_NAME", "TYPE_NAME");
            print("keys", catalog.getPrimaryKeys(null, "crm", "shops"), "COLUMN_NAME");

            // From its fifth run the driver keeps the statement on the server, and asks for binary.
            PreparedStatement byDay = connection.prepareStatement(
                "select day, sum(price), count(*) from orders where day = ? and shop_id = ? and channel >= ? group by 1");
            ResultSetMetaData columns = byDay.getMetaData();
            System.out.printf("described %s %s %s%n",
                columns.getColumnTypeName(1), columns.getColumnTypeName(2), columns.getColumnTypeName(3));
            for (int day = 1; day <= 8; day++) {
                byDay.setDate(1, Date.valueOf("2024-01-0" + day));
                byDay.setInt(2, 2);
                byDay.setString(3, "0");
                ResultSet row = byDay.executeQuery();
                row.next();
                System.out.printf("day %s %s %d%n", row.getDate(1), row.getBigDecimal(2), row.getLong(3));
            }

            PreparedStatement late =
                connection.prepareStatement("select count(*) as n from orders where placed > ? and price > ?");
            late.setTimestamp(1, Timestamp.valueOf("2024-02-01 08:30:00"));
            late.setBigDecimal(2, new BigDecimal("10.5"));
            print("late", late.executeQuery(), "n");

            connection.setAutoCommit(false);
            Statement statement = connection.createStatement();
            statement.setFetchSize(700);
            int fetched = 0;
            for (ResultSet rows = statement.executeQuery("select * from orders"); rows.next(); ) fetched++;
            System.out.println("fetched " + fetched);
            connection.commit();

            statement.setQueryTimeout(1);
            fail("stopped", statement, "select sum(a.weight * b.weight * c.weight) from orders a, orders b, orders c");
            fail("refused", statement, "drop table orders");
        }
    }

    static void print(String label, ResultSet rows, String... columns) throws SQLException {
        StringBuilder line = new StringBuilder(label);
        while (rows.next()) {
            for (int at = 0; at < columns.length; at++) line.append(at == 0 ? " " : ":").append(rows.getString(columns[at]));
        }
        System.out.println(line);
    }

    static void fail(String label, Statement statement, String sql) {
        try {
            statement.execute(sql);
        } catch (SQLException error) {
            System.out.println(label + " " + error.getSQLState());
        }
    }
}
