package bivy.yarn;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.DataOutputBuffer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.URL;

/** What the master's container and the workers' have in common: each gets every file of the staging folder. */
final class Containers {
  static final String JAR = "bivy.jar";
  static final String BUNDLE = "bivy.tar.gz";
  static final String WORKER = "worker.sh";
  static final String COORDINATOR = "coordinator.sh";
  /** The client's Hadoop settings, with the job's own under "bivy.". */
  static final String GPU = "yarn.io/gpu";
  static final String SETTINGS = "job.xml";
  /** The part of those that Bivy itself reads. */
  static final String HDFS_SETTINGS = "core-site.xml";
  /** Among the credentials, since YARN logs a container's environment. */
  static final Text SECRET = new Text("bivy.secret");

  private Containers() {}

  static ContainerLaunchContext context(FileSystem files, Path staging, String command, Map<String, String> variables,
      Credentials credentials) throws IOException {
    Map<String, LocalResource> resources = new HashMap<>();
    for (FileStatus file : files.listStatus(staging)) {
      resources.put(file.getPath().getName(),
          LocalResource.newInstance(URL.fromPath(file.getPath()), LocalResourceType.FILE,
              LocalResourceVisibility.APPLICATION, file.getLen(), file.getModificationTime()));
    }
    DataOutputBuffer tokens = new DataOutputBuffer();
    credentials.writeTokenStorageToStream(tokens);
    return ContainerLaunchContext.newInstance(resources, variables,
        Collections.singletonList(command + " 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr"), null,
        ByteBuffer.wrap(tokens.getData(), 0, tokens.getLength()), null);
  }

  /** Stands before a script. YARN clears a container's folder however it ends. */
  static String prologue(String user) {
    return "export HADOOP_CONF_DIR=\"$PWD\" BIVY_ARCHIVE=\"$PWD/" + BUNDLE + "\" TMPDIR=\"$PWD\" HADOOP_USER_NAME='"
        + user.replace("'", "'\\''") + "'\n";
  }
}
