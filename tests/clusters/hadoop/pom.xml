<!-- The jars that MiniHadoop.java runs on. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>bivy</groupId>
  <artifactId>mini-hadoop</artifactId>
  <version>0</version>
  <properties>
    <outputDirectory>${project.basedir}/../../../build/hadoop</outputDirectory>
  </properties>
  <dependencies>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-minicluster</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-minikdc</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.mockito</groupId><artifactId>mockito-core</artifactId><version>4.11.0</version></dependency>
    <!-- Maven would pick one that is too old for Hadoop. -->
    <dependency><groupId>com.fasterxml.jackson.core</groupId><artifactId>jackson-core</artifactId><version>2.12.7</version></dependency>
  </dependencies>
</project>
