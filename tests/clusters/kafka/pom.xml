<!-- The jars of a Kafka broker and its tools. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>bivy</groupId>
  <artifactId>kafka</artifactId>
  <version>0</version>
  <properties>
    <outputDirectory>${project.basedir}/../../../build/kafka</outputDirectory>
  </properties>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>3.7.2</version></dependency>
  </dependencies>
</project>
