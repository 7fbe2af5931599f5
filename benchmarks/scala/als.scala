// MLlib's ALS at rank 32 for ten iterations, then the top ten for all users from the saved model.
{
  import org.apache.spark.ml.recommendation.{ALS, ALSModel}
  val nativeBlas = dev.ludovic.netlib.blas.BLAS.getInstance.isInstanceOf[dev.ludovic.netlib.blas.NativeBLAS]

  // MLlib takes only 32-bit ids.
  def ratings(name: String): DataFrame = {
    val table = spark.read.parquet(argument(name))
    def id(column: String) = pmod(vertexId(table, column), lit(Int.MaxValue)).cast("int").as(column)
    table.select(id("user"), id("item"), col("rating"))
  }
  val (model, lists) = (argument("output") + "/model", argument("output") + "/lists")
  val training = timed {
    new ALS().setRank(32).setMaxIter(10).setRegParam(0.05).setNumBlocks(sc.defaultParallelism)
      .setColdStartStrategy("drop").setSeed(0).fit(ratings("ratings")).save(model)
  }
  val ranking = timed { ALSModel.load(model).recommendForAllUsers(10).write.parquet(lists) }
  val rmse = ALSModel.load(model).transform(ratings("test"))
    .select(sqrt(avg(pow(col("prediction") - col("rating"), 2)))).head.getDouble(0)
  report("seconds" -> training, "top_seconds" -> ranking, "rmse" -> rmse, "native_blas" -> nativeBlas)
}
