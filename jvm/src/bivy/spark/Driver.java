package bivy.spark;

import bivy.HdfsAccess;
import bivy.Script;
import java.io.FileNotFoundException;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.Collections;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** What spark-submit runs: BUNDLE WORKERS WORKER_SCRIPT [COORDINATOR_SCRIPT], with the scripts in base 64. */
public final class Driver {
  private Driver() {}

  public static void main(String[] arguments) throws Exception {
    String bundle = arguments[0];
    List<String> workers = Collections.nCopies(Integer.parseInt(arguments[1]), "");
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      if (arguments.length > 3) {
        runDetached(spark, bundle, workers, decode(arguments[2]), decode(arguments[3]));
        return;
      }
      Tasks tasks = new Tasks();
      tasks.start(spark, bundle, workers, decode(arguments[2]), System.getenv("BIVY_TOKEN"));
      String failure = tasks.failure();
      if (failure != null)
        throw new IllegalStateException(failure);
    }
  }

  // It ends well even if the job fails, which the run folder records, or a supervising master would restart it forever.
  private static void runDetached(
      JavaSparkContext spark, String bundle, List<String> workers, String worker, String coordinator) throws Exception {
    String secret = Script.newSecret();
    Tasks tasks = new Tasks();
    try (HdfsAccess hdfs = new HdfsAccess(HdfsAccess.settingsOf(spark.hadoopConfiguration()))) {
      tasks.start(spark, bundle, workers, worker, secret);
      Script.coordinate(coordinator, Tasks.variables(hdfs, Tasks.nameOf(bundle), secret));
    } catch (FileNotFoundException withdrawn) {
      System.err.println("The job was withdrawn, or its run folder is out of reach: " + withdrawn.getMessage());
    } finally {
      tasks.cancel();
    }
  }

  private static String decode(String script) {
    return new String(Base64.getDecoder().decode(script), StandardCharsets.UTF_8);
  }
}
