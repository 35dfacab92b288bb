import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.zip.Deflater;

/** Parses, sums and compresses batches of orders on several threads, for the given number of seconds. */
public class Orders
{
	static final List<String> ITEMS = List.of("chair", "table", "lamp", "shelf", "desk", "sofa");

	static String makeLine(Random random)
	{
		String item = ITEMS.get(random.nextInt(ITEMS.size()));
		return String.format("customer-%d,%s,%d", random.nextInt(200), item, random.nextInt(10000));
	}

	static String summarize(List<String> lines)
	{
		Map<String, Integer> totals = new TreeMap<>();
		lines.stream().map(line -> line.split(",")).forEach(fields -> {
			totals.merge(fields[0].toUpperCase() + "/" + fields[1], Integer.parseInt(fields[2]),
				     Integer::sum);
		});
		return totals.entrySet()
			.stream()
			.sorted(Map.Entry.comparingByValue())
			.map(Object::toString)
			.collect(Collectors.joining("\n"));
	}

	static void compress(String text)
	{
		Deflater deflater = new Deflater(Deflater.BEST_SPEED);
		deflater.setInput(text.getBytes(StandardCharsets.UTF_8));
		deflater.finish();
		byte[] buffer = new byte[4096];
		while (!deflater.finished())
			deflater.deflate(buffer);
		deflater.end();
	}

	static void work(long deadline)
	{
		Random random = new Random();
		while (System.currentTimeMillis() < deadline)
			compress(summarize(Stream.generate(() -> makeLine(random)).limit(2000).toList()));
	}

	public static void main(String[] arguments)
	{
		long deadline = System.currentTimeMillis() + (long)(Double.parseDouble(arguments[0]) * 1000);
		for (int i = 0; i < 2; i++)
			new Thread(() -> work(deadline)).start();
		work(deadline);
	}
}
