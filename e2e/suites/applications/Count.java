import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/** A slow, endless job whose position is in its checkpoints. */
public final class Count {
    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment job = StreamExecutionEnvironment.getExecutionEnvironment();
        job.fromSequence(0, Long.MAX_VALUE - 1).map(Count::slowly).sinkTo(new DiscardingSink<>());
        job.execute("count");
    }

    private static Long slowly(Long number) throws InterruptedException {
        Thread.sleep(10);
        return number;
    }
}
