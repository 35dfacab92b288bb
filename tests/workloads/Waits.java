import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.locks.ReentrantLock;

/** Threads whose waits are known. Each method is named after its reason. */
public class Waits
{
	interface Body
	{
		void run() throws Exception;
	}

	static final Object monitor = new Object();
	static final ReentrantLock lock = new ReentrantLock();

	static void lock_monitor()
	{
		synchronized (monitor) {
			monitor.notify();
		}
	}

	static void lock_reentrant()
	{
		lock.lock();
	}

	static void idle_queue() throws Exception
	{
		new LinkedBlockingQueue<Object>().take();
	}

	static void idle_accept() throws Exception
	{
		new ServerSocket(0, 1, InetAddress.getLoopbackAddress()).accept();
	}

	static void network_reply() throws Exception
	{
		ServerSocket server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
		Socket socket = new Socket(server.getInetAddress(), server.getLocalPort());

		socket.setSoTimeout(3600000);
		socket.getInputStream().read();
		server.close();
	}

	static void other_future() throws Exception
	{
		new FutureTask<Object>(() -> null).get();
	}

	static void sleep_long() throws Exception
	{
		Thread.sleep(3600000);
	}

	static void child_thread() throws Exception
	{
		start(Waits::sleep_long).join();
	}

	static Thread start(Body body)
	{
		Thread thread = new Thread(() -> {
			try {
				body.run();
			} catch (Exception exception) {
				throw new IllegalStateException(exception);
			}
		});

		thread.start();
		return thread;
	}

	public static void main(String[] arguments) throws Exception
	{
		lock.lock();
		synchronized (monitor) {
			Executors.newFixedThreadPool(1).submit(() -> null).get();
			for (Body body : new Body[] { Waits::lock_monitor, Waits::lock_reentrant, Waits::idle_queue,
						      Waits::idle_accept, Waits::network_reply, Waits::other_future,
						      Waits::child_thread })
				start(body);
			Thread.sleep(300);
			System.out.println(0);
			System.in.read();
			System.exit(0);
		}
	}
}
