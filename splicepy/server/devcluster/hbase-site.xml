<configuration>
  <!-- Where things are. A server runs in the cluster's directory, with ports as system properties. -->
  <property name="hbase.rootdir" value="file://${user.dir}/data/hbase"/>
  <property name="hbase.tmp.dir" value="${user.dir}/data/tmp"/>
  <property name="hbase.cluster.distributed" value="true"/>
  <property name="hbase.zookeeper.quorum" value="127.0.0.1:${splicepy.zookeeper.port}"/>
  <property name="hbase.master.port" value="${splicepy.port}"/>
  <property name="hbase.regionserver.port" value="${splicepy.port}"/>

  <!-- Loopback only, no web pages, and no copy of the environment in the logs. -->
  <property name="hbase.master.hostname" value="localhost"/>
  <property name="hbase.unsafe.regionserver.hostname" value="localhost"/>
  <property name="hbase.master.ipc.address" value="127.0.0.1"/>
  <property name="hbase.regionserver.ipc.address" value="127.0.0.1"/>
  <property name="hbase.master.info.port" value="-1"/>
  <property name="hbase.regionserver.info.port" value="-1"/>
  <property name="hbase.thrift.info.port" value="-1"/>
  <property name="hbase.envvars.logging.disabled" value="true"/>

  <!-- A local disk in place of HDFS. -->
  <property name="hbase.unsafe.stream.capability.enforce" value="false"/>
  <property name="hbase.wal.provider" value="filesystem"/>

  <!-- A master waits for both region servers, but can do with one. -->
  <property name="hbase.master.wait.on.regionservers.maxtostart" value="2"/>
  <property name="hbase.master.wait.on.regionservers.timeout" value="15000"/>

  <!-- Long enough for a loaded machine. A dead server's node is removed without waiting for this. -->
  <property name="zookeeper.session.timeout" value="60000"/>

  <!-- Tables are created and dropped without waiting to batch the work. -->
  <property name="hbase.assignment.dispatch.wait.msec" value="1"/>
  <property name="hbase.procedure.remote.dispatcher.delay.msec" value="1"/>
  <property name="hbase.mirror.table.state.to.zookeeper" value="false"/>

  <!-- The pause grows to 200 times this, so the gateway polls promptly and retries for two minutes. -->
  <property name="hbase.client.pause" value="1"/>
  <property name="hbase.client.retries.number" value="600"/>
  <property name="hbase.client.operation.timeout" value="120000"/>

  <!-- A Thrift connection keeps its thread, however long it is idle. -->
  <property name="hbase.thrift.server.socket.read.timeout" value="0"/>
  <property name="hbase.thrift.minWorkerThreads" value="1000"/>

  <!-- Room for a 10 MiB row with its key. -->
  <property name="hbase.client.keyvalue.maxsize" value="16777216"/>
  <property name="hbase.server.keyvalue.maxsize" value="16777216"/>

  <!-- Thousands of small regions in a small heap. -->
  <property name="hbase.hregion.memstore.mslab.enabled" value="false"/>
  <property name="hbase.regionserver.enable.table.latencies" value="false"/>
  <property name="hbase.regionserver.enable.table.query.meter" value="false"/>
  <property name="hbase.regionserver.regionSplitLimit" value="100000"/>

  <!-- A region splits at about 64 MB, its halves go to different servers, and there they stay. -->
  <property name="hbase.regionserver.region.split.policy" value="org.apache.hadoop.hbase.regionserver.ConstantSizeRegionSplitPolicy"/>
  <property name="hbase.hregion.max.filesize" value="67108864"/>
  <property name="hbase.hregion.memstore.flush.size" value="33554432"/>
  <property name="hbase.master.auto.separate.child.regions.after.split.enabled" value="true"/>
  <property name="hbase.balancer.period" value="2147483647"/>

  <!-- A half can split again only when its parent's files are compacted and put away. -->
  <property name="hbase.regionserver.throughput.controller" value="org.apache.hadoop.hbase.regionserver.throttle.NoLimitThroughputController"/>
  <property name="hbase.hfile.compaction.discharger.interval" value="1000"/>
</configuration>
