// Shared by the Spark peers. spark-shell loads it first; arguments arrive as spark.peer.* settings.
import org.apache.spark.graphx._
import org.apache.spark.sql.{Column, DataFrame}
import org.apache.spark.sql.functions._
import org.apache.spark.sql.types.{IntegerType, LongType}

def argument(name: String): String = spark.conf.get(s"spark.peer.$name")

// GraphX needs 64-bit vertex ids. Integers are kept, so that the peer pays for no hashing.
def vertexId(table: DataFrame, name: String): Column = table.schema(name).dataType match {
  case IntegerType | LongType => col(name).cast("long")
  case _ => shiftright(xxhash64(col(name)), 2)
}

def timed(work: => Unit): Double = {
  val start = System.nanoTime
  work
  (System.nanoTime - start) / 1e9
}

def report(figures: (String, Any)*): Unit = java.nio.file.Files.writeString(
  java.nio.file.Path.of(argument("result")),
  figures.map { case (name, value) => s""""$name": $value""" }.mkString("{", ", ", "}"))
