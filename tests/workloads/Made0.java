/** Shapes loads this class again and again, with other digits in it. */
public class Made0 implements Runnable
{
	public void run()
	{
		Shapes.callee0();
	}
}
