// GraphX's label propagation, five steps, on a bipartite edge table. A high bit marks the dst
// side; a low bit would hash each side to one partition.
{
  val seconds = timed {
    val table = spark.read.parquet(argument("edges"))
    val pairs = table.select(vertexId(table, "src"), vertexId(table, "dst").bitwiseXOR(1L << 62))
    val edges = pairs.rdd.coalesce(sc.defaultParallelism).map(r => Edge(r.getLong(0), r.getLong(1), 1))
    val found = lib.LabelPropagation.run(Graph.fromEdges(edges, 0), 5)
    found.vertices.toDF("vertex", "community").write.parquet(argument("output"))
  }
  report("seconds" -> seconds)
}
