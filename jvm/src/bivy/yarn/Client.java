package bivy.yarn;

import bivy.Script;
import java.io.IOException;
import java.net.ConnectException;
import java.net.NoRouteToHostException;
import java.net.UnknownHostException;
import java.util.Arrays;
import org.apache.hadoop.net.ConnectTimeoutException;
import org.apache.hadoop.security.AccessControlException;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationReport;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;

/** What `bivy --on yarn` runs: submit KEY=VALUE..., state ID, or kill ID. */
public final class Client {
  /** Above that of the hook that closes file systems. */
  private static final int HOOK_PRIORITY = 50;

  private Client() {}

  public static void main(String[] arguments) throws InterruptedException {
    YarnConfiguration settings = new YarnConfiguration();
    // Hadoop would go on trying for 15 minutes.
    YarnConfiguration impatient = new YarnConfiguration(settings);
    impatient.setLong(YarnConfiguration.RESOURCEMANAGER_CONNECT_MAX_WAIT_MS, 6000);
    impatient.setLong(YarnConfiguration.RESOURCEMANAGER_CONNECT_RETRY_INTERVAL_MS, 1000);
    impatient.setInt("ipc.client.connect.max.retries", 0);
    impatient.setInt("ipc.client.connect.max.retries.on.timeouts", 0);
    YarnClient yarn = YarnClient.createYarnClient();
    yarn.init(impatient);
    yarn.start();
    try {
      System.exit(run(yarn, settings, arguments));
    } catch (IOException | YarnException error) {
      System.err.println("bivy: " + explain(error));
      System.exit(Script.FINAL_FAILURE);
    }
  }

  private static int run(YarnClient yarn, YarnConfiguration settings, String[] arguments)
      throws IOException, YarnException, InterruptedException {
    if (arguments[0].equals("submit")) {
      Application application = new Application(yarn, settings, Arrays.copyOfRange(arguments, 1, arguments.length));
      Runnable withdraw = application::withdraw;
      ShutdownHookManager.get().addShutdownHook(withdraw, HOOK_PRIORITY);
      ApplicationId id = application.submit();
      System.out.println("Submitted " + id);
      if (!application.isDetached())
        return follow(yarn, id);
      ShutdownHookManager.get().removeShutdownHook(withdraw);
    } else if (arguments[0].equals("kill")) {
      Application.kill(yarn, settings, ApplicationId.fromString(arguments[1]));
    } else {
      System.out.println("State: " + describe(yarn.getApplicationReport(ApplicationId.fromString(arguments[1]))));
    }
    return 0;
  }

  private static int follow(YarnClient yarn, ApplicationId id) throws YarnException, InterruptedException {
    for (String shown = "";; Thread.sleep(250)) {
      ApplicationReport report;
      try {
        report = yarn.getApplicationReport(id);
      } catch (IOException outage) {
        continue; // Containers outlast a restart of the resource manager.
      }
      if (!describe(report).equals(shown))
        System.out.println(shown = describe(report));
      FinalApplicationStatus status = report.getFinalApplicationStatus();
      if (status != FinalApplicationStatus.UNDEFINED)
        return status == FinalApplicationStatus.SUCCEEDED ? 0 : 1;
    }
  }

  private static String describe(ApplicationReport report) {
    return (report.getYarnApplicationState() + " " + report.getDiagnostics()).replace('\n', ' ').trim();
  }

  private static String explain(Exception error) {
    String message = String.valueOf(error.getMessage()).split("\n")[0].replaceFirst("; For more details.*", "");
    for (Throwable cause = error; cause != null; cause = cause.getCause()) {
      if (cause instanceof ConnectException || cause instanceof UnknownHostException
          || cause instanceof NoRouteToHostException || cause instanceof ConnectTimeoutException) {
        return "cannot reach YARN's resource manager or HDFS: " + message + ". Check HADOOP_CONF_DIR.";
      }
      if (cause instanceof AccessControlException && message.contains("authenticate")) {
        return "Hadoop refused the login. Run kinit.";
      }
    }
    return "YARN did not take the job: " + message;
  }
}
