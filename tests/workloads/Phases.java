import java.lang.management.ManagementFactory;
import java.util.zip.Deflater;

/** Each phase waits for a line of input, and then keeps one method hot for a second. */
public class Phases
{
	static final byte[] input = "the quick brown fox ".repeat(50).getBytes(), output = new byte[2000];
	static final Deflater deflater = new Deflater();
	static long sink;

	static void earlyCompress()
	{
		deflater.reset();
		deflater.setInput(input);
		deflater.finish();
		sink += deflater.deflate(output);
	}

	static void lateSum()
	{
		for (int i = 0; i < 10000; i++)
			sink = (sink + (long)i * i) % 1009;
	}

	static void middle(int phase)
	{
		if (phase == 0)
			earlyCompress();
		else
			lateSum();
	}

	public static void main(String[] arguments) throws Exception
	{
		var threads = ManagementFactory.getThreadMXBean();
		for (int phase = 0; phase < 4; phase++) {
			System.out.println(0);
			if (System.in.read() < 0)
				return;
			for (long end = threads.getCurrentThreadCpuTime() + 1000000000;
			     threads.getCurrentThreadCpuTime() < end;)
				for (int i = 0; i < 100; i++)
					middle(phase);
		}
	}
}
