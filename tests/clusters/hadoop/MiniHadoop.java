import java.io.File;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.minikdc.MiniKdc;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/**
 * Runs HDFS and YARN in the working folder, with Kerberos if the argument is "secure". conf/core-site.xml comes last.
 */
public class MiniHadoop {
  public static void main(String[] arguments) throws Exception {
    Configuration settings = new YarnConfiguration();
    if (arguments[0].equals("secure"))
      secure(settings);
    settings.set("hdfs.minidfs.basedir", new File("hdfs").getAbsolutePath());
    MiniDFSCluster hdfs = new MiniDFSCluster.Builder(settings).build();
    hdfs.waitActive();
    for (String folder : List.of("/user", "/user/tester")) {
      hdfs.getFileSystem().mkdirs(new org.apache.hadoop.fs.Path(folder), new FsPermission((short) 0755));
    }
    hdfs.getFileSystem().setOwner(new org.apache.hadoop.fs.Path("/user/tester"), "tester", null);

    // Room for a master and three workers of 1 GB, whose virtual memory YARN checks as strictly as their resident.
    settings.setInt("yarn.minicluster.yarn.nodemanager.resource.memory-mb", 3584);
    settings.setInt("yarn.scheduler.minimum-allocation-mb", 512);
    settings.setBoolean("yarn.minicluster.control-resource-monitoring", true);
    settings.setInt("yarn.nodemanager.container-monitor.interval-ms", 500);
    settings.setInt("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", 200);
    settings.setBoolean("yarn.nodemanager.disk-health-checker.enable", false);
    settings.set("yarn.scheduler.capacity.root.queues", "default,training");
    for (String queue : List.of("default", "training")) {
      settings.set("yarn.scheduler.capacity.root." + queue + ".capacity", "50");
      settings.set("yarn.scheduler.capacity.root." + queue + ".user-limit-factor", "2");
    }
    settings.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
    settings.set("yarn.application.classpath", System.getenv("HADOOP_CLASSPATH"));
    MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
    yarn.init(settings);
    yarn.start();
    yarn.waitForNodeManagersToConnect(60_000);

    try (OutputStream out = Files.newOutputStream(Path.of("settings"))) {
      yarn.getConfig().writeXml(out);
    }
    Path conf = Files.createDirectories(Path.of("conf"));
    for (String name : List.of("yarn-site.xml", "hdfs-site.xml")) Files.copy(Path.of("settings"), conf.resolve(name));
    Files.move(Path.of("settings"), conf.resolve("core-site.xml"));
    Thread.sleep(Long.MAX_VALUE);
  }

  private static void secure(Configuration settings) throws Exception {
    Properties realm = MiniKdc.createConf();
    MiniKdc kdc = new MiniKdc(realm, Files.createDirectories(Path.of("kdc")).toAbsolutePath().toFile());
    kdc.start();
    File keytab = new File("keytab").getAbsoluteFile();
    kdc.createPrincipal(keytab, "hadoop/localhost", "HTTP/localhost", "tester");
    Files.copy(kdc.getKrb5conf().toPath(), Path.of("krb5.conf"));

    String hadoop = "hadoop/localhost@" + kdc.getRealm();
    for (String daemon : List.of("dfs.namenode", "dfs.datanode")) {
      settings.set(daemon + ".kerberos.principal", hadoop);
      settings.set(daemon + ".keytab.file", keytab.getPath());
    }
    for (String daemon : List.of("yarn.resourcemanager", "yarn.nodemanager")) {
      settings.set(daemon + ".principal", hadoop);
      settings.set(daemon + ".keytab", keytab.getPath());
    }
    for (String web : List.of("dfs.web.authentication", "hadoop.http.authentication")) {
      settings.set(web + ".kerberos.principal", "HTTP/localhost@" + kdc.getRealm());
      settings.set(web + ".kerberos.keytab", keytab.getPath());
    }
    settings.set("hadoop.security.authentication", "kerberos");
    settings.set("hadoop.http.authentication.type", "kerberos");
    settings.set("hadoop.http.filter.initializers", "org.apache.hadoop.security.AuthenticationFilterInitializer");
    // A real node has this in /etc.
    settings.set("yarn.nodemanager.admin-env", "JAVA_TOOL_OPTIONS=-Djava.security.krb5.conf=" + kdc.getKrb5conf());
    settings.setBoolean("dfs.block.access.token.enable", true);
    settings.setBoolean("ignore.secure.ports.for.testing", true);
    UserGroupInformation.setConfiguration(settings);
  }
}
