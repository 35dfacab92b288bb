/* The native method of Shapes.java. It declares the little that it needs of jni.h, which only a JDK has. */

#include "workload.h"

/* In JNI's table of functions. */
#define GET_STATIC_METHOD_ID 113
#define CALL_STATIC_VOID_METHOD 141

void Java_Shapes_throughC(void ***env, void *class);

FRAME static void call_back(void ***env, void *class)
{
	void *(*find)(void *, void *, const char *, const char *) = (*env)[GET_STATIC_METHOD_ID];
	void (*call)(void *, void *, void *, ...) = (*env)[CALL_STATIC_VOID_METHOD];

	call(env, class, find(env, class, "calledBack", "()V"));
	NO_TAIL_CALL();
}

FRAME void Java_Shapes_throughC(void ***env, void *class)
{
	call_back(env, class);
	NO_TAIL_CALL();
}
