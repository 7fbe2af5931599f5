// Ten iterations of P_i = mean of the neighbours' P_j, given labels held fixed, in GraphX.
{
  val seconds = timed {
    val table = spark.read.parquet(argument("edges"))
    val known = spark.read.parquet(argument("labels"))
    val labels = known.select(vertexId(known, "node"), col("label").cast("string"))
      .rdd.map(r => (r.getLong(0), r.getString(1))).cache()
    val classes = labels.values.distinct.collect.sorted
    val edges = table.select(vertexId(table, "src"), vertexId(table, "dst"))
      .rdd.coalesce(sc.defaultParallelism).map(r => Edge(r.getLong(0), r.getLong(1), 1))

    // A vertex is one flat array: its class shares, then 1 if its label was given.
    val width = classes.length
    var graph = Graph.fromEdges(edges, 0).outerJoinVertices(labels) { (_, _, label) =>
      val state = new Array[Float](width + 1)
      label.foreach { name => state(classes.indexOf(name)) = 1f; state(width) = 1f }
      state
    }.cache()
    val degrees = graph.degrees.cache()

    for (_ <- 1 to 10) {
      val sums = graph.aggregateMessages[Array[Float]](
        edge => { edge.sendToDst(edge.srcAttr); edge.sendToSrc(edge.dstAttr) },
        (a, b) => {
          val sum = new Array[Float](a.length)
          var c = 0
          while (c < a.length) { sum(c) = a(c) + b(c); c += 1 }
          sum
        })
      val means = sums.innerJoin(degrees)((_, sum, degree) => sum.map(_ / degree).updated(width, 0f))
      val old = graph
      graph = old.joinVertices(means)((_, state, mean) => if (state(width) == 1f) state else mean).cache()
      graph.edges.foreachPartition(_ => ())
      old.unpersistVertices()
      old.edges.unpersist()
    }
    graph.vertices.map { case (node, state) =>
      val shares = state.take(width)
      (node, classes(shares.indexOf(shares.max)), shares)
    }.toDF("node", "label", "probabilities").write.parquet(argument("output"))
  }
  val truth = spark.read.parquet(argument("truth"))
  val right = truth.select(vertexId(truth, "node").as("node"), col("label").cast("string").as("label"))
    .join(spark.read.parquet(argument("output")), Seq("node", "label")).count
  report("seconds" -> seconds, "accuracy" -> right.toDouble / truth.count)
}
