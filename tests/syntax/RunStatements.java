import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

/**
 * Runs each line of standard input through JDBC, and prints a line for its outcome: "done", the
 * first column's name and values joined by "|", or "error" and the SQLSTATE.
 *
 * <p>Arguments: the URL; "statement" or "prepared"; "autocommit" or "block".
 */
public final class RunStatements {
    public static void main(String[] arguments) throws Exception {
        boolean prepared = arguments[1].equals("prepared");
        boolean autocommit = arguments[2].equals("autocommit");
        BufferedReader input =
            new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));

        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            connection.setAutoCommit(autocommit);
            for (String sql = input.readLine(); sql != null; sql = input.readLine()) {
                System.out.println(run(connection, sql, prepared));
            }
            if (!autocommit) {
                connection.commit();
            }
        }
    }

    private static String run(Connection connection, String sql, boolean prepared) {
        try (Statement statement =
                prepared ? connection.prepareStatement(sql) : connection.createStatement()) {
            boolean hasRows =
                prepared ? ((PreparedStatement) statement).execute() : statement.execute(sql);
            return hasRows ? describe(statement.getResultSet()) : "done";
        } catch (SQLException error) {
            return "error " + error.getSQLState();
        }
    }

    private static String describe(ResultSet rows) throws SQLException {
        StringBuilder line = new StringBuilder(rows.getMetaData().getColumnName(1));
        while (rows.next()) {
            line.append('|').append(rows.getString(1));
        }
        return line.toString();
    }
}
